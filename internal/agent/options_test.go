package agent

import (
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

func TestOnlyAPlainHealthPathIsPublished(t *testing.T) {
	for health, want := range map[string]string{
		"":                             "http://[::1]:8080",
		"/health":                      "http://[::1]:8080/health",
		"/health?key=secret":           "http://[::1]:8080",
		"http://localhost:9090/health": "http://[::1]:8080",
	} {
		if got := (Options{App: "orders", Port: 8080, Health: health}).instance("::1").HealthCheckURL; got != want {
			t.Errorf("--health %q published %q, want %q", health, got, want)
		}
	}
}

func TestSecureRegistersOnlyTheSecurePort(t *testing.T) {
	got := Options{App: "orders", Port: 8443, Secure: true, HostName: "localhost", Health: "/health"}.instance("127.0.0.1")
	if got.Port.Enabled || got.SecurePort != (registry.Port{Number: 8443, Enabled: true}) ||
		got.SecureVIPAddress != "orders" || got.HealthCheckURL != "https://localhost:8443/health" {
		t.Errorf("registered %+v", got)
	}
}

func TestANameThatNoCallerCouldUseIsRefused(t *testing.T) {
	for _, c := range []struct {
		app, vip string
		valid    bool
	}{
		{"Orders_v2", "", true},
		{"my app", "orders:80, carts", true},
		{"my app", "", false},
		{"orders", "orders,${NAME}", false},
	} {
		options := Options{App: c.app, VIP: c.vip, Port: 80, HealthInterval: time.Second, HealthTimeout: time.Second, Heartbeat: time.Second}
		if err := options.Validate(); (err == nil) != c.valid {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

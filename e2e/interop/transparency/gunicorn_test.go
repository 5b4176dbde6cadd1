//go:build interop

package transparency

import (
	"errors"
	"net/http"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

// A request fails if it crosses gunicorn's closing of an idle connection. That is a matter of milliseconds, so the
// test checks the cause: by default, Envoy is always the first to close.
func TestEnvoyClosesIdleConnectionsBeforeGunicornDoes(t *testing.T) {
	t.Parallel()
	server := harness.NewServer(t).WriteConfig("services: {patient: {timeouts: {idle-connection: 1m}}}").Start()
	server.Eureka().Register(harness.Instance{App: "orders", VIP: "orders,patient", Addr: programs.StartGunicorn(t)})
	sidecar := startEnvoy(t, server)
	const rounds = 3
	for range rounds {
		for _, service := range []string{"orders", "patient"} {
			request := sidecar.Request(service, "/")
			request.Method, request.Body = http.MethodPost, "an order"
			harness.Must(t, request.Send().OK())
		}
		harness.Eventually(t, func() error {
			if sidecar.Stat(`^cluster\.(orders|patient)\.upstream_cx_active$`) > 0 {
				return errors.New("a connection is still open")
			}
			return nil
		})
	}
	for service, want := range map[string]int{"orders": 0, "patient": rounds} {
		if got := sidecar.Stat(`^cluster\.` + service + `\.upstream_cx_destroy_remote$`); got != want {
			t.Errorf("gunicorn closed %d of the connections for %s, want %d", got, service, want)
		}
	}
}

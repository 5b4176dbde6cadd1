package views_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestDiff(t *testing.T) {
	t.Parallel()
	a, b := harness.StartServer(t), harness.StartServer(t)
	instance := harness.Instance{App: "orders", ID: "o1", Addr: nowhere, Metadata: map[string]string{"password": "hunter2"}}
	drained := a.Eureka().Register(instance)
	b.Eureka().Register(instance)
	harness.Expect(t, harness.Rollcall(t, "diff", a.EurekaURL(), b.EurekaAddr), 0, "1 instance", "No differences.")

	drained.Override("OUT_OF_SERVICE")
	instance.Addr, instance.Metadata = "127.0.0.1:7", map[string]string{"password": "hunter3"}
	b.Eureka().Register(instance)
	b.Eureka().Register(harness.Instance{App: "cart", ID: "c1", Addr: nowhere})
	result := harness.Rollcall(t, "diff", "--wait", "1ms", a.URL, b.URL)
	harness.Expect(t, result, 1, "CART/c1 instance (absent) UP", "ORDERS/o1 port 9 7", "ORDERS/o1 status OUT_OF_SERVICE UP",
		"ORDERS/o1 overriddenStatus OUT_OF_SERVICE (absent)", "ORDERS/o1 metadata.password (set) (set)")
	if strings.Contains(result.Stdout, "hunter") {
		t.Errorf("a metadata value is shown:\n%s", result.Stdout)
	}
	harness.Expect(t, harness.Rollcall(t, "diff", "-o", "json", a.URL, b.URL), 1, `"instances":[1,2]`, `"id":"c1","field":"instance"`)
	harness.Expect(t, harness.Rollcall(t, "diff", a.URL, a.EurekaURL()), 2, "two different registries")
	b.Kill()
	harness.Expect(t, harness.Rollcall(t, "diff", a.URL, b.URL), 4, "connection refused")
}

func TestDiffWaitsOutALagAndKeepsTheTokenFromEureka(t *testing.T) {
	t.Parallel()
	token, entry := harness.NewCredential(t, "reader", "--role", "read")
	server := harness.NewServer(t).WriteConfig(harness.CredentialsHeader + entry).Start()

	// Each reply lists an instance that Rollcall lacks, but never the same one.
	var fetches atomic.Int32
	eureka := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			t.Errorf("the other registry was sent credentials")
		}
		registration := harness.Instance{App: "orders", ID: fmt.Sprint(fetches.Add(1)), Addr: nowhere}.JSON(t)
		fmt.Fprintf(w, `{"applications":{"application":[%s]}}`, registration)
	}))
	defer eureka.Close()

	harness.Expect(t, harness.Rollcall(t, "diff", eureka.URL, server.URL), 4, "status 401")
	args := []string{"diff", "--token-file", harness.WriteFile(t, "token", token), eureka.URL, server.URL}
	harness.Expect(t, harness.Rollcall(t, args...), 1, "instance UP (absent)")
	harness.Expect(t, harness.Rollcall(t, append(args, "--wait", "1m")...), 0, "No differences.")
}

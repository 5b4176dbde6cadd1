//go:build interop

package polyglot

import (
	"net/http"
	"strconv"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

func TestAgentWorksWithJavaEureka(t *testing.T) {
	server := programs.StartEurekaServer(t, programs.QuickEureka...)
	eureka := server.Eureka()
	backend := harness.NewBackend(t, "orders")
	_, port := harness.SplitAddr(t, backend.Addr)
	agent := harness.Start(t, harness.Command{Path: harness.Binary(t), Args: []string{
		"agent", "--server", server.EurekaURL(), "--app", "orders", "--port", strconv.Itoa(port), "--id", backend.Addr,
		"--heartbeat", "1s", "--lease", "5m", "--health-interval", "50ms", "--drain", "0s",
	}})
	waitStatus := func(want string) {
		t.Helper()
		harness.Eventually(t, func() error { return eureka.HasStatus(backend.Addr, want) })
	}

	waitStatus("STARTING")
	backend.Serve(nil)
	waitStatus("UP")
	backend.Close()
	waitStatus("DOWN")
	backend.Serve(nil)
	waitStatus("UP")

	// A heartbeat finds the lease gone and registers again.
	harness.Must(t, eureka.Do(http.MethodDelete, harness.Instance{App: "orders", Addr: backend.Addr}.Path(), "").OK())
	waitStatus("UP")

	if code := agent.Stop(); code != 0 {
		t.Errorf("exit code %d", code)
	}
	waitStatus(harness.Absent)
}

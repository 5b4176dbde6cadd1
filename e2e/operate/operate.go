// Package operate tests the CLI and the metrics of the built binary. Its helpers serve the dashboard's tests too.
package operate

import (
	"fmt"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// CLI runs a command against a server.
func CLI(t *testing.T, server *harness.Server, args ...string) harness.Result {
	t.Helper()
	return harness.Rollcall(t, append(args, "--server", server.URL)...)
}

// Orders is a service of two instances, a and b.
type Orders struct {
	A, B   *harness.Backend
	LeaseA *harness.Lease
}

// StartOrders registers both instances.
func StartOrders(t *testing.T, server *harness.Server) Orders {
	o := Orders{A: harness.StartBackend(t, "a"), B: harness.StartBackend(t, "b")}
	o.LeaseA = server.Eureka().Register(harness.Instance{App: "orders", ID: "a", Addr: o.A.Addr})
	server.Eureka().Register(harness.Instance{App: "orders", ID: "b", Addr: o.B.Addr})
	return o
}

// StartProxy returns once the proxy routes to both instances.
func (o Orders) StartProxy(t *testing.T, options harness.EnvoyOptions, xds ...string) *harness.Envoy {
	options.XDS = xds
	envoy := harness.StartEnvoy(t, options)
	envoy.WaitHosts("orders", o.A.Addr, o.B.Addr)
	envoy.WaitRoute("orders")
	return envoy
}

// Idle returns the nth address of instances that get no requests.
func Idle(n int) string { return fmt.Sprintf("127.1.%d.%d:9", n/250, n%250+1) }

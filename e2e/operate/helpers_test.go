// Package operate_test drives the CLI, the dashboard and the metrics of the built binary.
package operate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// cli runs a command against a server.
func cli(t *testing.T, server *harness.Server, args ...string) harness.Result {
	t.Helper()
	return harness.Rollcall(t, append(args, "--server", server.URL)...)
}

// startCLI is cli for a command that runs on.
func startCLI(t *testing.T, server *harness.Server, args ...string) *harness.Process {
	t.Helper()
	return harness.Start(t, harness.Command{Name: args[0], Path: harness.Binary(t), Args: append(args, "--server", server.URL)})
}

// await repeats a command until it succeeds with the texts.
func await(t *testing.T, server *harness.Server, command string, wanted ...string) {
	t.Helper()
	harness.Eventually(t, func() error { return cli(t, server, strings.Fields(command)...).Ended(0, wanted...) })
}

// orders is a service of two instances, a and b.
type orders struct {
	a, b   *harness.Backend
	leaseA *harness.Lease
}

func startOrders(t *testing.T, server *harness.Server) orders {
	o := orders{a: harness.StartBackend(t, "a"), b: harness.StartBackend(t, "b")}
	o.leaseA = server.Eureka().Register(harness.Instance{App: "orders", ID: "a", Addr: o.a.Addr})
	server.Eureka().Register(harness.Instance{App: "orders", ID: "b", Addr: o.b.Addr})
	return o
}

// startProxy returns once the proxy routes to both instances.
func (o orders) startProxy(t *testing.T, options harness.EnvoyOptions, xds ...string) *harness.Envoy {
	options.XDS = xds
	envoy := harness.StartEnvoy(t, options)
	envoy.WaitHosts("orders", o.a.Addr, o.b.Addr)
	envoy.WaitRoute("orders")
	return envoy
}

// idle returns the nth address of instances that get no requests.
func idle(n int) string { return fmt.Sprintf("127.1.%d.%d:9", n/250, n%250+1) }

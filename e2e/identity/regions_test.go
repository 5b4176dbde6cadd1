package identity

import (
	"fmt"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// checkout is in eu, and the only instance of orders is in us.
func TestCallsCrossRegionsOnlyOnceTheyTrustEachOther(t *testing.T) {
	t.Parallel()
	eu, us := harness.NewServer(t, "--region", "eu", "--warm-up", "0"), harness.NewServer(t, "--region", "us")
	link := harness.StartRelay(t, us.EurekaAddr)
	config := func(trust bool) string {
		return fmt.Sprintf("regions: {eu: {url: %q, trust: %t}, us: {url: %q, trust: %[2]t}}\n", eu.URL, trust, "http://"+link.Addr) +
			"services: {orders: {failover: [us], mtls: strict, allow: [checkout], outliers: {eject-for: 1s}}}"
	}
	us.WriteConfig(config(true)).Start()
	eu.WriteConfig(config(false)).Start()
	backend := harness.StartBackend(t, "orders-1")
	orders, checkout := launchSidecar(t, "orders", backend, []*harness.Server{us}), launchSidecar(t, "checkout", nil, []*harness.Server{eu})
	orders.ready()
	us.Eureka().Register(harness.Instance{App: "orders", Addr: backend.Addr})
	checkout.ready()
	harness.Eventually(t, func() error {
		return harness.Contains(checkout.request("orders").Send().Body, "connection failure")
	})
	harness.Expect(t, harness.Rollcall(t, "status", "--server", eu.URL), 0, "us: calls that fail over to its inbound sidecars will be refused")

	eu.WriteConfig(config(true)).Restart()
	harness.Eventually(t, func() error { return checkout.request("orders").Send().OK() })
	load, stopHandshakes := harness.StartLoad(t, checkout.request("orders")), trickle(t, handshakes(orders.inbound, checkout.dir.load))
	harness.Must(t, harness.Contains(harness.Succeed(t, "identity", "rotate", "--server", us.URL), "The root is rotated"))
	load.Next(8)
	harness.Must(t, load.Stop().OK())

	// The roots of us outlast a restart with the link down. A new sidecar shows it, since it has no files yet.
	link.Cut()
	eu.Restart()
	_, fresh := keep(t, "checkout", eu)
	fresh.must(t)
	harness.Must(t, handshakes(orders.inbound, fresh.load).Send().OK())
	stopHandshakes()
	allEncrypted(t, backend)
}

package scenario

import (
	"fmt"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// RunFailover checks that calls leave the region only with failover, and only while it cannot serve.
func RunFailover(t *testing.T, start StartCaller) {
	us := mesh{Server: harness.StartServer(t)}
	us.add(t, "orders", "us", "zone", "near")
	us.add(t, "cart", "us")
	eu := startMesh(t, fmt.Sprintf("{regions: {us: {url: %q}}, services: {orders: {failover: [us]}, cart: {}}}", us.URL), start)
	request := eu.request("orders", "")
	waitFor(t, request, "us")
	harness.Must(t, expectUnavailable(eu.request("cart", "").Send()))

	load := harness.StartLoad(t, request)
	local := eu.add(t, "orders", "eu", "zone", "far")
	waitFor(t, request, "eu")
	eu.register(t, harness.Instance{App: "orders", Addr: harness.FreeAddr(t)})
	local.Cancel()
	waitFor(t, request, "us") // the instance that is left refuses connections
	eu.add(t, "orders", "back")
	waitFor(t, request, "back")
	harness.Must(t, load.Stop().OK())
}

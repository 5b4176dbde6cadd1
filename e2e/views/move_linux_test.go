package views_test

import (
	"net"
	"net/http"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// This test binds 127.0.0.2, which macOS lacks.
func TestAMoveWaitsForEverySidecar(t *testing.T) {
	t.Parallel()
	port, taken := harness.FreeAddr(t), harness.StartBackend(t, "squatter").Addr
	server := harness.NewServer(t).WriteConfig(canary(ports{"orders": port})).Start()
	awaitState(t, server, "orders", "waiting", "no instance is registered")
	orders := startService(t, server.Eureka(), "orders")
	caller := startCaller(t, "canary", server)
	stillDirect := func(reason string) {
		t.Helper()
		awaitState(t, server, "orders", "waiting", reason)
		harness.Must(t, caller.refresh())
		harness.Must(t, caller.sees("orders", orders.Addr))
	}
	stray := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}, Metadata: harness.Object{"rollcall.address": "127.0.0.2"}})
	harness.Expect(t, harness.Rollcall(t, "migration", "--server", server.URL), 4, "NONE")
	stillDirect("no sidecar that opens this view's ports at 127.0.0.1 is connected")
	stray.Stop()

	elsewhere := &http.Transport{DialContext: (&net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}}).DialContext}
	harness.Must(t, harness.Request{URL: viewURL(server, "canary") + "apps", Client: &http.Client{Transport: elsewhere}}.Send().OK())
	envoy := startSidecar(t, server)
	envoy.ExpectRejections()
	stillDirect("no sidecar is connected from where these callers are: 127.0.0.2")
	harness.Expect(t, harness.Rollcall(t, "migration", "--server", server.URL), 4, "View canary: 2 callers", "NONE", "! view canary: no sidecar")

	const anyCaller = "require-sidecars: false"
	server.WriteConfig(canary(ports{"orders": taken}, anyCaller))
	stillDirect("cannot bind")

	envoy.Freeze()
	port = harness.FreeAddr(t)
	server.WriteConfig(canary(ports{"orders": port}, anyCaller))
	stillDirect("not yet accepted by 1 of 1 proxy")
	envoy.Resume()
	caller.await("orders", port)
	harness.Must(t, answers(port, "orders"))
}

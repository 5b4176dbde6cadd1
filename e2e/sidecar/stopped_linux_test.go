package sidecar

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestASidecarThatStopsIsForgottenAndOneThatVanishesIsNot(t *testing.T) {
	t.Parallel()
	first, second := harness.NewServer(t), harness.NewServer(t)
	first.Args, second.Args = append(first.Args, "--peer", second.EurekaURL()), append(second.Args, "--peer", first.EurekaURL())
	first.Launch()
	second.Start()
	first.WaitReady()
	first.Eureka().Register(harness.Instance{App: "orders", Addr: harness.StartBackend(t, "orders-1").Addr})
	lists := func(node string) func() error {
		return func() error {
			if body := first.Get("/api/v1/proxies?state=disconnected").Body; !strings.Contains(body, node) {
				return fmt.Errorf("%s is not in %s", node, body)
			}
			return nil
		}
	}

	killed := newSidecar(t, "sidecar", second).start(t)
	harness.Eventually(t, func() error { return countsProxies(first, 1) })
	killed.Signal(syscall.SIGKILL)
	harness.Eventually(t, lists(logged(t, killed, "node")))

	// Envoy starts at either server, and the report goes to the first.
	for range 4 {
		s := newSidecar(t, "sidecar", first, "--xds-addr", second.XDSAddr, "--", "curl", "-fsS", "http://orders/")
		harness.Expect(t, harness.Run(t, s.Command), 0, "orders-1")
	}
	harness.Eventually(t, func() error { return countsProxies(first, 1) })
	harness.Must(t, lists(logged(t, killed, "node"))())
}

func countsProxies(server *harness.Server, proxies int) error {
	if body := server.Get("/api/v1/proxies").Body; !strings.Contains(body, fmt.Sprintf(`"total":%d,`, proxies)) {
		return fmt.Errorf("want %d proxies in %s", proxies, body)
	}
	return nil
}

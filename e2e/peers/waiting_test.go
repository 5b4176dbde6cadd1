package peers_test

import (
	"fmt"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// A proxy that waits at a syncing node is answered the moment that the copy is in. Names, which resolve
// in the background, and a large registry give that answer the best chance of being partial.
func TestAProxyThatWaitedForASyncLosesNothing(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"--peer", "--mirror"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			source := direct(t, 1)
			source.Start()
			for i := range 100 {
				instance := harness.Instance{App: fmt.Sprint("service-", i), Addr: harness.FreeAddr(t), Fields: map[string]any{"ipAddr": "localhost"}}
				source.Eureka(t, 0).Register(instance)
			}
			link := harness.StartRelay(t, source.Nodes[0].EurekaAddr)
			node := harness.StartServer(t, mode, "http://"+link.Addr, "--peer-wait", "1h")
			envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{node.XDSAddr}})
			const changes = `^cluster_manager\.cluster_removed$|^cluster\.service-.*\.membership_change$`
			before := envoy.Stat(changes)

			node.Kill()
			node.DataDir = t.TempDir()
			link.Stall()
			node.Launch().WaitHealthy()
			awaitProxies(t, node, func(p proxies) bool { return p.InSync+p.Behind > 0 })
			link.Heal()
			node.WaitReady()
			marker := source.Eureka(t, 0).Register(harness.Instance{App: "marker", Addr: harness.FreeAddr(t)})
			envoy.WaitHosts("marker", marker.Addr)
			if after := envoy.Stat(changes); after != before || before < 100 {
				t.Errorf("clusters and hosts had changed %d times before the restart, and %d after", before, after)
			}
		})
	}
}

type proxies struct{ InSync, Behind int }

func awaitProxies(t *testing.T, node *harness.Server, wanted func(proxies) bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		var status struct{ Proxies proxies }
		err := node.Get("/api/v1/status").JSON(&status)
		if err == nil && !wanted(status.Proxies) {
			err = fmt.Errorf("the node's proxies are %+v", status.Proxies)
		}
		return err
	})
}

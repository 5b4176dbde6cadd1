package inbound

import (
	"testing"
	"testing/synctest"

	"github.com/rollcall-mesh/rollcall/registry"
)

func TestAnImportedPodGetsItsSidecarsPort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n, key := startNode(t), registry.NewKey("orders", "pod")
		list := func(status registry.Status) {
			n.registry.Import(&registry.Instance{Key: key, IPAddr: "127.0.0.5", Status: status, Port: registry.Port{Number: 8080, Enabled: true}}, registry.FromKubernetes)
		}
		list(registry.Down)
		n.declare(sidecar)
		n.expect(key, "17080")
		list(registry.Up)
		if !n.Leased("orders", sidecar) {
			t.Error("the pod lost its port when it became ready")
		}

		own := n.register("own", nil)
		n.Withdraw("orders", func(Target) bool { return true })
		n.expect(own, "")
		n.must(n.registry.Cancel(t.Context(), own, registry.Origin{Source: registry.FromClient}))
		n.expect(key, "")
	})
}

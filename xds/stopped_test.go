package xds_test

import (
	"testing"
	"testing/synctest"

	"github.com/rollcall-mesh/rollcall/xds"
)

func TestOnlyTheProxyThatStoppedIsForgotten(t *testing.T) {
	for name, c := range map[string]struct {
		node, from string
		early      bool
		absent     int
	}{
		"after its stream has ended":       {node: "node"},
		"before the end of it is seen":     {node: "node", early: true},
		"another node id":                  {node: "other", early: true, absent: 1},
		"the same node id on another host": {node: "node", from: "127.0.0.9:1", early: true, absent: 1},
	} {
		t.Run(name, func(t *testing.T) {
			withServer(t, xds.Delta, xds.Options{}, func(t *testing.T, r *rig) {
				proxy := r.sidecar()
				if c.from == "" {
					c.from = r.Proxies()[0].Address
				}
				if c.early {
					r.Forget(c.node, c.from)
				}
				proxy.close()
				synctest.Wait()
				if !c.early {
					r.Forget(c.node, c.from)
				}
				if absent, holdings := r.Absent(), r.Holdings([]string{"a"}); len(absent) != c.absent || len(holdings) != c.absent {
					t.Errorf("%d absent and %d holdings, want %d", len(absent), len(holdings), c.absent)
				}
			})
		})
	}
}

package peer_test

import (
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

func TestTheHigherRankWinsAfterAPartitionAndANewNodeHasItBeforeItServes(t *testing.T) {
	withCluster(t, 2, func(t *testing.T, n *network) {
		a, b := n.nodes[0], n.nodes[1]
		decide := func(node *node, rank uint64, value string) {
			must(t, node.Decisions().Decide(t.Context(), registry.Decision{Name: "x", Rank: rank, Value: []byte(value)}))
			pass(time.Millisecond)
		}
		holds := func(node *node, want string) {
			t.Helper()
			if held, _ := node.Decisions().Get("x"); string(held.Value) != want {
				t.Errorf("%s holds %s, want %s", node.ip, held.Value, want)
			}
		}
		a.register(t, "a")
		decide(a, 1, `"first"`)
		holds(b, `"first"`)

		n.setCut(a, b, true)
		decide(b, 3, `"safe"`)
		decide(a, 2, `"later"`)
		n.setCut(a, b, false)
		pass(repair)
		holds(a, `"safe"`)
		holds(b, `"safe"`)

		n.kill(b)
		n.start(b, nil, 0)
		must(t, b.gate.Wait(t.Context()))
		holds(b, `"safe"`)
	})
}

package etcd_test

import (
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// direct returns three nodes with default settings and no relays.
func (c *cluster) direct() fleet.Fleet {
	var f fleet.Fleet
	for range 3 {
		server := harness.NewServer(c.t)
		server.DataDir = ""
		for _, member := range c.etcd {
			server.Args = append(server.Args, "--etcd", member.URL)
		}
		f.Nodes = append(f.Nodes, server)
	}
	return f
}

func TestWritesReachEveryProxy(t *testing.T) {
	t.Parallel()
	fleet.WritesReachEveryProxy(t, startEtcd(t, 1).direct())
}

func TestSurvivesRestarts(t *testing.T) {
	t.Parallel()
	fleet.SurvivesRestarts(t, startEtcd(t, 1).direct())
}

func TestAThawUndoesNothing(t *testing.T) {
	t.Parallel()
	fleet.AThawUndoesNothing(t, startEtcd(t, 1).direct())
}

// relayed returns nodes that can be cut off.
func (c *cluster) relayed(size int) (f fleet.Fleet) {
	for range size {
		n := newNode(c.t, c.etcd)
		c.nodes, f.Nodes = append(c.nodes, n), append(f.Nodes, n.Server)
	}
	f.Isolate = func(i int) {
		c.nodes[i].links((*harness.Relay).Cut)
		c.nodes[i].fromOthers.Cut()
	}
	f.Heal = func(i int) {
		c.nodes[i].heal()
		c.nodes[i].awaitInStep(true)
	}
	return f
}

func TestADrainOutlastsItsLease(t *testing.T) {
	t.Parallel()
	fleet.ADrainOutlastsItsLease(t, startEtcd(t, 1).relayed(2))
}

func TestConverges(t *testing.T) {
	t.Parallel()
	fleet.Converges(t, startEtcd(t, 1).relayed(3), 0)
}

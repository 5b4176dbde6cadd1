// Package peers_test runs peers and mirrors of the built binary. The promises of docs/clustering.md are held by:
//
//   - the scenarios of e2e/fleet: TestWritesReachEveryProxy, TestSurvivesRestarts, TestADrainOutlastsItsLease, TestConverges
//   - starts: TestANodeSyncsBeforeItServesAndProxiesMoveOn, TestAClusterThatStartsColdKeepsItsRegistry
//   - crashes, lost disks and wrong clocks: registry/backend/simulation
//   - upgrades, and Java nodes: e2e/interop/upgrade and e2e/interop/cluster
package peers_test

import (
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// mesh is nodes that reach each other through relays.
type mesh struct {
	fleet.Fleet
	// links[i][j] carries node i's calls to node j.
	links [][]*harness.Relay
}

func newMesh(t harness.T, size int, args ...string) *mesh {
	m := &mesh{}
	for range size {
		m.Nodes = append(m.Nodes, harness.NewServer(t, args...))
	}
	for _, from := range m.Nodes {
		var links []*harness.Relay
		for _, to := range m.Nodes {
			link := harness.StartRelay(t, to.EurekaAddr)
			links, from.Args = append(links, link), append(from.Args, "--peer", "http://"+link.Addr+"/eureka/")
		}
		m.links = append(m.links, links)
	}
	m.Isolate = func(node int) { m.around(node, (*harness.Relay).Cut) }
	m.Heal = func(node int) { m.around(node, (*harness.Relay).Heal) }
	return m
}

func (m *mesh) between(a, b int, change func(*harness.Relay)) {
	change(m.links[a][b])
	change(m.links[b][a])
}

func (m *mesh) around(node int, change func(*harness.Relay)) {
	for other := range m.Nodes {
		if other != node {
			m.between(node, other, change)
		}
	}
}

func (m *mesh) await(t harness.T, id, status string) {
	t.Helper()
	harness.Eventually(t, func() error { return m.HaveStatus(id, status) })
}

// direct returns nodes that all take the same list, with no relays.
func direct(t harness.T, size int, args ...string) fleet.Fleet {
	var f fleet.Fleet
	for range size {
		f.Nodes = append(f.Nodes, harness.NewServer(t, args...))
	}
	for _, from := range f.Nodes {
		for _, to := range f.Nodes {
			from.Args = append(from.Args, "--peer", to.EurekaURL())
		}
	}
	return f
}

func TestWritesReachEveryProxy(t *testing.T) {
	t.Parallel()
	fleet.WritesReachEveryProxy(t, direct(t, 3))
}

func TestSurvivesRestarts(t *testing.T) {
	t.Parallel()
	fleet.SurvivesRestarts(t, direct(t, 3))
}

func TestADrainOutlastsItsLease(t *testing.T) {
	t.Parallel()
	for name, f := range map[string]func(*testing.T) fleet.Fleet{
		"one node": func(t *testing.T) fleet.Fleet { return fleet.Fleet{Nodes: []*harness.Server{harness.NewServer(t)}} },
		"peers":    func(t *testing.T) fleet.Fleet { return newMesh(t, 2).Fleet },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fleet.ADrainOutlastsItsLease(t, f(t))
		})
	}
}

func TestAThawUndoesNothing(t *testing.T) {
	t.Parallel()
	fleet.AThawUndoesNothing(t, direct(t, 2))
}

func TestConverges(t *testing.T) {
	t.Parallel()
	fleet.Converges(t, newMesh(t, 3).Fleet, 0)
}

func BenchmarkWriteToProxyOnAnotherNode(b *testing.B) { fleet.Latency(b, direct(b, 3)) }

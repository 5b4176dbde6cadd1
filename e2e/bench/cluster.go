//go:build interop && linux

package main

import (
	"net/http"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

const clusterSize = 3

func (b *bench) cluster() {
	var java propagation
	if b.java {
		java = b.acrossJavaPeers()
	}
	add := func(mode string, ours propagation) {
		b.add(
			report.Line{Work: mode + ", p50", Unit: report.Seconds, Ours: ours.p50, Peer: "Eureka peers", Theirs: java.p50},
			report.Line{Work: mode + ", p99", Unit: report.Seconds, Ours: ours.p99, Peer: "Eureka peers", Theirs: java.p99, Times: 10},
		)
	}
	add("Peers", b.acrossNodes(func(node *harness.Server, all []*harness.Server) {
		for _, peer := range all {
			node.Args = append(node.Args, "--peer", peer.EurekaURL())
		}
	}))
	etcd := harness.StartEtcd(b)
	add("On etcd", b.acrossNodes(func(node *harness.Server, _ []*harness.Server) {
		node.DataDir, node.Args = "", append(node.Args, "--etcd", etcd.URL)
	}))
}

func (b *bench) acrossNodes(join func(node *harness.Server, all []*harness.Server)) propagation {
	var f fleet.Fleet
	for range clusterSize {
		f.Nodes = append(f.Nodes, b.newRollcall())
	}
	for _, node := range f.Nodes {
		join(node, f.Nodes)
		defer node.Kill()
	}
	f.Start()
	s := b.fill(b.measured(f.Nodes[0]), b.usualShape())
	proxies := b.connect(s, load.Mesh{Proxies: 100, Each: 20, Variant: harness.Delta}, f.Nodes[1].XDSAddr, f.Nodes[2].XDSAddr)
	defer b.dismiss(s, proxies)
	return b.propagate(s, atLastOf(proxies), changesPerSecond, b.seconds(3))
}

// acrossJavaPeers stops the clock when one other peer's uncached route shows the change, long before any client would.
func (b *bench) acrossJavaPeers() propagation {
	var peers []*programs.EurekaServer
	var urls []string
	for i := range clusterSize {
		// With Spring's 200 ms, a peer that is still warming up is sent the same batches again and again.
		peers = append(peers, programs.NewEurekaServer(b, "eureka.server.peer-node-read-timeout-ms=10000"))
		urls = append(urls, peers[i].EurekaURL())
	}
	var servers []*server
	for _, peer := range peers {
		peer.SetPeers(urls...)
		servers = append(servers, b.startEureka("Eureka", peer))
		defer peer.Kill()
	}
	onPeer := func(change load.Change) func() time.Time {
		read := load.NewRequest("GET", change.Path(), "", load.AcceptJSON)
		return func() time.Time {
			want, got := map[bool]int{false: http.StatusOK, true: http.StatusNotFound}[change.Cancel], 0
			// Eureka's replication can lose a change, which then counts as having taken this long.
			patient := load.For(20 * time.Second)
			load.Poll(b, 10*time.Millisecond, "a peer to learn of "+change.ID, func() bool {
				servers[1].Exchange(read, func(status int, _ []byte) { got = status })
				return got == want || !patient(1)
			})
			return time.Now()
		}
	}
	// Eureka drops what does not fit in a peer's queue, so the peers are filled a part at a time.
	servers[0].Population = load.NewPopulation(b.usualShape())
	for some := range slices.Chunk(servers[0].All(), 2000) {
		servers[0].DoAll(connections, load.Requests(b, some, false))
		onPeer(load.Change{Instance: some[len(some)-1]})()
	}
	b.settle(servers...)
	b.propagate(servers[0], onPeer, changesPerSecond, b.seconds(1)) // warms up
	b.settle(servers...)
	return b.propagate(servers[0], onPeer, changesPerSecond, b.seconds(3))
}

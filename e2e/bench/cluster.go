//go:build interop && linux

package main

import (
	"net/http"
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
		peers = append(peers, programs.NewEurekaServer(b))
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
			load.Poll(b, 10*time.Millisecond, "a peer to learn of "+change.ID, func() bool {
				servers[1].Exchange(read, func(status int, _ []byte) { got = status })
				return got == want
			})
			return time.Now()
		}
	}
	b.fill(servers[0], b.usualShape())
	onPeer(load.Change{Instance: servers[0].All()[b.usualShape().Instances-1]})()
	b.propagate(servers[0], onPeer, changesPerSecond, b.seconds(2)) // warms up
	b.settle(servers...)
	return b.propagate(servers[0], onPeer, changesPerSecond, b.seconds(3))
}

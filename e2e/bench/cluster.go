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
	b.inEachMode(func(mode string, nodes []*server) {
		s := b.fill(nodes[0], b.usualShape())
		proxies := b.connect(s, load.Mesh{Proxies: 100, Each: 20, Variant: harness.Delta}, nodes[1].xdsAddr, nodes[2].xdsAddr)
		ours := b.propagate(s, atLastOf(proxies), changesPerSecond, b.seconds(3))
		b.dismiss(s, proxies)
		b.add(
			report.Line{Work: mode + ", p50", Unit: report.Seconds, Ours: ours.p50, Peer: "Eureka peers", Theirs: java.p50},
			report.Line{Work: mode + ", p99", Unit: report.Seconds, Ours: ours.p99, Peer: "Eureka peers", Theirs: java.p99, Times: 10},
		)
	})
}

// inEachMode runs work on a cluster of peers, and then on one that uses etcd.
func (b *bench) inEachMode(work func(mode string, nodes []*server)) {
	run := func(mode string, join func(node *harness.Server, all []*harness.Server)) {
		var f fleet.Fleet
		var nodes []*server
		for i := range clusterSize {
			f.Nodes = append(f.Nodes, b.newRollcall())
			nodes = append(nodes, b.measured(f.Nodes[i]))
		}
		for _, node := range f.Nodes {
			join(node, f.Nodes)
			defer node.Kill()
		}
		f.Start()
		work(mode, nodes)
	}
	run("Peers", func(node *harness.Server, all []*harness.Server) {
		for _, peer := range all {
			node.Args = append(node.Args, "--peer", peer.EurekaURL())
		}
	})
	etcd := harness.StartEtcd(b)
	run("On etcd", func(node *harness.Server, _ []*harness.Server) {
		node.DataDir, node.Args = "", append(node.Args, "--etcd", etcd.URL)
	})
}

// failover kills a node under load, and goes on for longer than a lease. Heartbeats and proxies use every node.
// Changes go to one that survives, since a peer that dies takes its last writes with it until it returns.
func (b *bench) failover() {
	shape := b.shape(100_000, 2000)
	shape.Interval, shape.Lease = 15*time.Second, 45*time.Second
	b.inEachMode(func(mode string, nodes []*server) {
		s, other, victim := nodes[0], nodes[1], nodes[2]
		victim.Fallback = other.Client
		stopHeartbeats := b.populate(shape, nodes...)
		defer stopHeartbeats()
		proxies := b.connect(s, b.mesh(2000, 20, harness.Delta), s.xdsAddr, other.xdsAddr, victim.xdsAddr)
		proxies.FailOver(victim.xdsAddr, s.xdsAddr, other.xdsAddr)

		stop := b.profile("failover", s)
		b.background.Go(func() {
			time.Sleep(b.seconds(3))
			b.noneEvicted(victim)
			victim.Kill()
		})
		var ours propagation
		b.propagateOnce(&ours, s, atLastOf(proxies), busyChanges, b.seconds(50))
		b.background.Wait()
		stop()
		b.propagateOnce(new(propagation), s, atLastOf(proxies), busyChanges, 0) // on a slow machine the kill can come last
		stopHeartbeats()
		b.noneEvicted(s, other)
		b.dismiss(s, proxies)
		b.add(
			report.Line{Work: mode + ": change to last proxy, p50", Unit: report.Seconds, Ours: ours.p50},
			report.Line{Work: mode + ": change to last proxy, p99", Unit: report.Seconds, Ours: ours.p99, Under: 0.05},
			report.Line{Work: mode + ": the slowest, with a third of the proxies moving", Unit: report.Seconds, Ours: ours.slowest},
		)
	})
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

//go:build interop && linux

package main

import (
	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// bareGRPC is the floor for one change and for a reconnect. It merges nothing, so it is none for a burst of changes.
const bareGRPC = "bare gRPC"

// plane is a control plane with its proxies, and its figures so far.
type plane struct {
	*server
	proxies                     *load.Proxies
	steady, apart               propagation
	reconnect, asEnvoy, replace burst
}

func (b *bench) plane(s *server, mesh load.Mesh) *plane {
	return &plane{server: s, proxies: b.connect(b.fill(s, b.usualShape()), mesh)}
}

// inTurn measures each plane once, again and again, so that the machine's moods hit all alike.
func (b *bench) inTurn(name string, planes []*plane, measure func(*plane)) {
	for range b.repeats {
		for _, p := range planes {
			stop := b.profile(name, p.server)
			measure(p)
			b.settle(p.server)
			stop()
		}
	}
}

// burst is how long the proxies took to be in sync again, and the server's CPU time until it was idle.
type burst struct{ took, cpu report.Series }

func (b *bench) burst(result *burst, s *server, work func()) {
	b.settle(s)
	result.cpu = append(result.cpu, cpuDuring(func() {
		result.took = append(result.took, timed(work))
		b.background.Wait()
		b.settle(s)
	}, s))
}

func (b *bench) reconnect(result *burst, p *plane) {
	p.proxies.Disconnect()
	b.burst(result, p.server, func() { p.proxies.Connect(p.xdsAddr) })
}

// replacement prepares to register so many instances and cancel as many. It ends when every proxy has them all.
func (b *bench) replacement(s *server, proxies *load.Proxies, instances int) (run func()) {
	var requests []load.Request
	var arrivals []*load.Arrival
	for range 2 * instances {
		change := s.Next()
		requests, arrivals = append(requests, change.Request(b)), append(arrivals, proxies.Expect(change))
	}
	return func() {
		b.background.Go(func() { s.DoAll(len(requests), requests) }) // no instance waits for another
		for _, arrival := range arrivals {
			arrival.Wait()
		}
	}
}

func (b *bench) push() {
	mesh := b.mesh(1000, 20, harness.SotW)
	ours, linear := b.plane(b.startRollcall(), mesh), b.plane(b.startBaseline("LinearCache", "linear"), mesh)
	snapshot, floor := b.plane(b.startBaseline("SnapshotCache", "snapshot"), mesh), b.plane(b.startBaseline(bareGRPC, "bare"), mesh)
	planes := []*plane{ours, linear, floor, snapshot}
	b.inTurn("push", planes, func(p *plane) {
		b.propagateOnce(&p.steady, p.server, atLastOf(p.proxies), changesPerSecond, b.seconds(5))
	})
	b.inTurn("reconnect", planes, func(p *plane) { b.reconnect(&p.reconnect, p) })
	b.inTurn("replace", []*plane{ours, linear, snapshot}, func(p *plane) {
		b.burst(&p.replace, p.server, b.replacement(p.server, p.proxies, b.count(1000)))
	})
	b.inTurn("reconnect-as-envoy", []*plane{ours, linear, snapshot}, func(p *plane) {
		p.proxies.ListExtensions = true
		b.reconnect(&p.asEnvoy, p)
	})
	for _, p := range planes {
		b.dismiss(p.server, p.proxies)
	}

	againstBetter := func(work string, times float64, ours, linear, snapshot report.Series) report.Line {
		line := report.Line{Work: work, Unit: report.Seconds, Ours: ours, Peer: "LinearCache", Theirs: linear, Times: times}
		if snapshot.Median() < linear.Median() {
			line.Peer, line.Theirs = "SnapshotCache", snapshot
		}
		return line
	}
	b.add(
		report.Line{Work: "Change to last proxy, p50", Unit: report.Seconds, Ours: ours.steady.p50, Peer: "LinearCache", Theirs: linear.steady.p50},
		report.Line{Work: "Change to last proxy, p99", Unit: report.Seconds, Ours: ours.steady.p99, Peer: "LinearCache", Theirs: linear.steady.p99},
		report.Line{Work: "Change to last proxy, p99", Unit: report.Seconds, Ours: ours.steady.p99, Peer: "SnapshotCache", Theirs: snapshot.steady.p99, Times: 50},
		report.Line{Work: "CPU per change", Unit: report.Seconds, Ours: ours.steady.cpu, Peer: "LinearCache", Theirs: linear.steady.cpu, Times: 2},
		report.Line{Work: "CPU per change", Unit: report.Seconds, Ours: ours.steady.cpu, Peer: "SnapshotCache", Theirs: snapshot.steady.cpu},
		report.Line{Work: "CPU per change", Unit: report.Seconds, Ours: ours.steady.cpu, Peer: bareGRPC, Theirs: floor.steady.cpu},
		againstBetter("All reconnect at once, until in sync", 2, ours.reconnect.took, linear.reconnect.took, snapshot.reconnect.took),
		report.Line{Work: "All reconnect at once, until in sync", Unit: report.Seconds, Ours: ours.reconnect.took, Peer: bareGRPC, Theirs: floor.reconnect.took},
		againstBetter("All reconnect at once, CPU", 0, ours.reconnect.cpu, linear.reconnect.cpu, snapshot.reconnect.cpu),
		report.Line{Work: "All reconnect at once, CPU", Unit: report.Seconds, Ours: ours.reconnect.cpu, Peer: bareGRPC, Theirs: floor.reconnect.cpu},
		againstBetter("The same with Envoy's list of extensions, until in sync", 0, ours.asEnvoy.took, linear.asEnvoy.took, snapshot.asEnvoy.took),
		againstBetter("The same with Envoy's list of extensions, CPU", 0, ours.asEnvoy.cpu, linear.asEnvoy.cpu, snapshot.asEnvoy.cpu),
		againstBetter("1,000 instances replaced at once, until in sync", 2, ours.replace.took, linear.replace.took, snapshot.replace.took),
		againstBetter("1,000 instances replaced at once, CPU", 0, ours.replace.cpu, linear.replace.cpu, snapshot.replace.cpu),
	)
}

func (b *bench) wide() {
	mesh := b.mesh(300, 500, harness.Delta)
	ours, linear := b.plane(b.startRollcall(), mesh), b.plane(b.startBaseline("LinearCache", "linear"), mesh)
	floor := b.plane(b.startBaseline(bareGRPC, "bare"), mesh)
	planes := []*plane{ours, linear, floor}
	b.inTurn("wide", planes, func(p *plane) {
		b.propagateOnce(&p.steady, p.server, atLastOf(p.proxies), changesPerSecond, b.seconds(3))
	})
	// A server that falls behind merges changes, which lowers its cost for each. So they are also made far apart.
	b.inTurn("wide-apart", []*plane{ours, linear}, func(p *plane) {
		b.propagateOnce(&p.apart, p.server, atLastOf(p.proxies), 3*b.shrink, b.seconds(1))
	})
	for _, p := range planes {
		b.dismiss(p.server, p.proxies)
	}
	b.add(
		report.Line{Work: "Change to last proxy, p50", Unit: report.Seconds, Ours: ours.steady.p50, Peer: "LinearCache", Theirs: linear.steady.p50, Times: 8},
		report.Line{Work: "Change to last proxy, p99", Unit: report.Seconds, Ours: ours.steady.p99, Peer: "LinearCache", Theirs: linear.steady.p99},
		report.Line{Work: "CPU per change", Unit: report.Seconds, Ours: ours.steady.cpu, Peer: "LinearCache", Theirs: linear.steady.cpu, Times: 8},
		report.Line{Work: "CPU per change", Unit: report.Seconds, Ours: ours.steady.cpu, Peer: bareGRPC, Theirs: floor.steady.cpu},
		report.Line{Work: "CPU per change at 3 a second", Unit: report.Seconds, Ours: ours.apart.cpu, Peer: "LinearCache", Theirs: linear.apart.cpu},
	)
}

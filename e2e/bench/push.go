//go:build interop && linux

package main

import (
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const changesPerSecond = 20

// propagation is how long changes took to arrive, and the servers' CPU time for each.
type propagation struct{ p50, p99, cpu report.Series }

// expectation is called before a change is sent. It returns a wait for the time of the change's arrival.
type expectation func(load.Change) (wait func() time.Time)

func atLastOf(proxies *load.Proxies) expectation {
	return func(change load.Change) func() time.Time { return proxies.Expect(change).Wait }
}

// propagate makes changes at a steady rate, for so long in each repeat.
func (b *bench) propagate(s *server, expect expectation, perSecond int, each time.Duration) (result propagation) {
	for range b.repeats {
		changes := make([]load.Change, max(int(each.Seconds()*float64(perSecond)), 2))
		requests := make([]load.Request, len(changes))
		for i := range changes {
			changes[i] = s.Next()
			requests[i] = changes[i].Request(b)
		}
		var took samples
		cpu := cpuDuring(func() {
			load.OpenLoop(perSecond, func(n int) bool { return n < len(changes) }, func(n int, due time.Time) {
				wait := expect(changes[n])
				s.Do(requests[n])
				took.add(wait().Sub(due))
			})
			time.Sleep(time.Second / time.Duration(perSecond)) // for the last acknowledgements
		}, s)
		result.p50, result.p99 = append(result.p50, took.Median()), append(result.p99, took.Quantile(0.99))
		result.cpu = append(result.cpu, cpu/float64(len(changes)))
	}
	return result
}

func (b *bench) connect(s *server, mesh load.Mesh, xdsAddrs ...string) *load.Proxies {
	mesh.Each = min(mesh.Each, len(s.Services))
	proxies := load.NewProxies(b, mesh, s.Services)
	if len(xdsAddrs) == 0 {
		xdsAddrs = []string{s.xdsAddr}
	}
	proxies.Connect(xdsAddrs...)
	harness.Eventually(b, func() error { return proxies.Hold(s.All()) })
	b.settle(s)
	return proxies
}

// dismiss checks that the proxies ended up right, and frees the machine for the next server.
func (b *bench) dismiss(s *server, proxies *load.Proxies) {
	harness.Must(b, proxies.Hold(s.All()))
	proxies.Disconnect()
	s.Close()
	s.Kill()
}

type pushResults struct {
	propagation
	reconnect, replace report.Series
}

func (b *bench) pushes(s *server) (result pushResults) {
	proxies := b.connect(b.fill(s, b.usualShape()), b.mesh(1000, 20, harness.SotW))
	stop := b.profile("push", s)
	result.propagation = b.propagate(s, atLastOf(proxies), changesPerSecond, b.seconds(5))
	stop()

	stop = b.profile("reconnect", s)
	result.reconnect = b.repeat(func() float64 {
		proxies.Disconnect()
		b.settle(s)
		return timed(func() { proxies.Connect(s.xdsAddr) })
	})
	stop()

	stop = b.profile("replace", s)
	result.replace = b.repeat(func() float64 { return b.replace(s, proxies, b.count(1000)) })
	stop()
	b.dismiss(s, proxies)
	return result
}

// replace times the registration of so many instances and the cancel of as many, until every proxy has them all.
func (b *bench) replace(s *server, proxies *load.Proxies, instances int) float64 {
	var requests []load.Request
	var arrivals []*load.Arrival
	for range 2 * instances {
		change := s.Next()
		requests, arrivals = append(requests, change.Request(b)), append(arrivals, proxies.Expect(change))
	}
	b.settle(s)
	var sending sync.WaitGroup
	defer sending.Wait()
	return timed(func() {
		sending.Go(func() { s.DoAll(len(requests), requests) }) // no instance waits for another
		for _, arrival := range arrivals {
			arrival.Wait()
		}
	})
}

func (b *bench) push() {
	ours := b.pushes(b.startRollcall())
	linear := b.pushes(b.startBaseline("LinearCache", "linear"))
	snapshot := b.pushes(b.startBaseline("SnapshotCache", "snapshot"))
	againstBetter := func(work string, ours, linear, snapshot report.Series) report.Line {
		line := report.Line{Work: work, Unit: report.Seconds, Ours: ours, Peer: "LinearCache", Theirs: linear, Times: 2}
		if snapshot.Median() < linear.Median() {
			line.Peer, line.Theirs = "SnapshotCache", snapshot
		}
		return line
	}
	b.add(
		report.Line{Work: "Change to last proxy, p50", Unit: report.Seconds, Ours: ours.p50, Peer: "LinearCache", Theirs: linear.p50},
		report.Line{Work: "Change to last proxy, p99", Unit: report.Seconds, Ours: ours.p99, Peer: "LinearCache", Theirs: linear.p99},
		report.Line{Work: "Change to last proxy, p99", Unit: report.Seconds, Ours: ours.p99, Peer: "SnapshotCache", Theirs: snapshot.p99, Times: 50},
		report.Line{Work: "CPU per change", Unit: report.Seconds, Ours: ours.cpu, Peer: "LinearCache", Theirs: linear.cpu, Times: 2},
		report.Line{Work: "CPU per change", Unit: report.Seconds, Ours: ours.cpu, Peer: "SnapshotCache", Theirs: snapshot.cpu},
		againstBetter("All reconnect at once, until in sync", ours.reconnect, linear.reconnect, snapshot.reconnect),
		againstBetter("1,000 instances replaced at once, until in sync", ours.replace, linear.replace, snapshot.replace),
	)
}

func (b *bench) wide() {
	// A server that falls behind merges changes, which lowers its cost for each. So they are also made far apart.
	measure := func(s *server) (steady, apart propagation) {
		proxies := b.connect(b.fill(s, b.usualShape()), b.mesh(300, 500, harness.Delta))
		defer b.dismiss(s, proxies)
		defer b.profile("wide", s)()
		steady = b.propagate(s, atLastOf(proxies), changesPerSecond, b.seconds(3))
		b.settle(s)
		return steady, b.propagate(s, atLastOf(proxies), 3*b.shrink, b.seconds(1))
	}
	ours, oursApart := measure(b.startRollcall())
	linear, linearApart := measure(b.startBaseline("LinearCache", "linear"))
	b.add(
		report.Line{Work: "Change to last proxy, p50", Unit: report.Seconds, Ours: ours.p50, Peer: "LinearCache", Theirs: linear.p50, Times: 8},
		report.Line{Work: "Change to last proxy, p99", Unit: report.Seconds, Ours: ours.p99, Peer: "LinearCache", Theirs: linear.p99},
		report.Line{Work: "CPU per change", Unit: report.Seconds, Ours: ours.cpu, Peer: "LinearCache", Theirs: linear.cpu, Times: 8},
		report.Line{Work: "CPU per change at 3 a second", Unit: report.Seconds, Ours: oursApart.cpu, Peer: "LinearCache", Theirs: linearApart.cpu},
	)
}

//go:build interop && linux

package main

import (
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const changesPerSecond = 20

// bareGRPC is the floor for one change and for a reconnect. It merges nothing, so it is none for a burst of changes.
const bareGRPC = "bare gRPC"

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
	reconnect, asEnvoy, replace burst
}

// burst is how long the proxies took to be in sync again, and the server's CPU time until it was idle.
type burst struct{ took, cpu report.Series }

// burst measures the work that prepare returns, in each repeat.
func (b *bench) burst(name string, s *server, prepare func() (work func())) (result burst) {
	defer b.profile(name, s)()
	for range b.repeats {
		work := prepare()
		b.settle(s)
		result.cpu = append(result.cpu, cpuDuring(func() {
			result.took = append(result.took, timed(work))
			b.background.Wait()
			b.settle(s)
		}, s))
	}
	return result
}

func (b *bench) pushes(s *server) (result pushResults) {
	proxies := b.connect(b.fill(s, b.usualShape()), b.mesh(1000, 20, harness.SotW))
	stop := b.profile("push", s)
	result.propagation = b.propagate(s, atLastOf(proxies), changesPerSecond, b.seconds(5))
	stop()

	reconnection := func() func() {
		proxies.Disconnect()
		return func() { proxies.Connect(s.xdsAddr) }
	}
	result.reconnect = b.burst("reconnect", s, reconnection)
	result.replace = b.burst("replace", s, func() func() { return b.replacement(s, proxies, b.count(1000)) })
	proxies.ListExtensions = true
	result.asEnvoy = b.burst("reconnect-as-envoy", s, reconnection)
	b.dismiss(s, proxies)
	return result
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
	ours := b.pushes(b.startRollcall())
	linear := b.pushes(b.startBaseline("LinearCache", "linear"))
	snapshot := b.pushes(b.startBaseline("SnapshotCache", "snapshot"))
	floor := b.pushes(b.startBaseline(bareGRPC, "bare"))
	againstBetter := func(work string, times float64, ours, linear, snapshot report.Series) report.Line {
		line := report.Line{Work: work, Unit: report.Seconds, Ours: ours, Peer: "LinearCache", Theirs: linear, Times: times}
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
		report.Line{Work: "CPU per change", Unit: report.Seconds, Ours: ours.cpu, Peer: bareGRPC, Theirs: floor.cpu},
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
	floor, _ := measure(b.startBaseline(bareGRPC, "bare"))
	b.add(
		report.Line{Work: "Change to last proxy, p50", Unit: report.Seconds, Ours: ours.p50, Peer: "LinearCache", Theirs: linear.p50, Times: 8},
		report.Line{Work: "Change to last proxy, p99", Unit: report.Seconds, Ours: ours.p99, Peer: "LinearCache", Theirs: linear.p99},
		report.Line{Work: "CPU per change", Unit: report.Seconds, Ours: ours.cpu, Peer: "LinearCache", Theirs: linear.cpu, Times: 8},
		report.Line{Work: "CPU per change", Unit: report.Seconds, Ours: ours.cpu, Peer: bareGRPC, Theirs: floor.cpu},
		report.Line{Work: "CPU per change at 3 a second", Unit: report.Seconds, Ours: oursApart.cpu, Peer: "LinearCache", Theirs: linearApart.cpu},
	)
}

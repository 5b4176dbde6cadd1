//go:build interop && linux

package main

import (
	"sync/atomic"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const (
	defaultInterval = 30 * time.Second
	defaultLease    = 90 * time.Second
	// busyChanges is how many changes a large fleet has in a second.
	busyChanges = 50
)

func (b *bench) scale() {
	// The same service sizes and the same proxies per service, so that a change is the same work.
	small := b.fill(b.startRollcall(), b.shape(10_000, 200))
	proxies := b.connect(small, b.mesh(200, 20, harness.Delta))
	smallCost := b.propagate(small, atLastOf(proxies), busyChanges, b.seconds(2)).cpu
	b.dismiss(small, proxies)

	shape := b.shape(100_000, 2000)
	shape.Lease = defaultLease
	s := b.fill(b.startRollcall(), shape)
	proxies = b.connect(s, b.mesh(2000, 20, harness.Delta))
	// Before the first heartbeats are due, since their CPU time would hide that of the changes.
	stop := b.profile("scale-changes", s)
	cost := b.propagate(s, atLastOf(proxies), busyChanges, b.seconds(2)).cpu
	stop()

	load.ClosedLoop(connections, func(n int) bool { return n < len(s.Steady) }, func(n int) { s.Do(s.Steady[n].Heartbeat()) })
	stopHeartbeats := load.Heartbeats(shape.Instances, defaultInterval, func(n int) { s.Do(s.Steady[n%len(s.Steady)].Heartbeat()) })
	stop = b.profile("scale", s)
	longerThanALease := b.seconds(100) / time.Duration(b.repeats)
	loaded := b.propagate(s, atLastOf(proxies), busyChanges, longerThanALease)
	stop()
	peak := b.mebibytes(s, residentPeak)
	harness.Must(b, proxies.Hold(s.All()))
	stopHeartbeats()
	b.noneEvicted(s)
	proxies.Disconnect()

	var busy report.Series
	for _, perChange := range loaded.cpu {
		busy = append(busy, 100*perChange*busyChanges)
	}
	b.add(
		report.Line{Work: "Change to last proxy, p50", Unit: report.Seconds, Ours: loaded.p50},
		report.Line{Work: "Change to last proxy, p99", Unit: report.Seconds, Ours: loaded.p99, Under: 0.05},
		report.Line{Work: "CPU per change", Unit: report.Seconds, Ours: cost, Peer: "a tenth the size", Theirs: smallCost, Times: 1 / 1.25},
		report.Line{Work: "Share of one core, heartbeats included", Unit: report.Percent, Ours: busy},
		report.Line{Work: "Peak memory", Unit: report.MiB, Ours: report.Series{peak}, Under: 1024},
		report.Line{Work: "Start to serving, registry restored", Unit: report.Seconds, Ours: b.restarts(s)},
	)
}

// populate registers a population with some nodes in turn. Heartbeats go on from each registration until stop is called,
// so a lease need not outlast the filling. The population is that of the first node.
func (b *bench) populate(shape load.Shape, nodes ...*server) (stop func()) {
	population := load.NewPopulation(shape)
	nodes[0].Population = population
	all, steady := population.All(), len(population.Steady)
	registered := make([]atomic.Bool, len(all))
	stop = load.Heartbeats(shape.Instances, shape.Interval, func(n int) {
		if n %= steady; registered[n].Load() {
			nodes[n%len(nodes)].Do(all[n].Heartbeat())
		}
	})
	load.ClosedLoop(2*connections, func(n int) bool { return n < len(all) }, func(n int) {
		nodes[n%len(nodes)].Do(all[n].Registration(b))
		registered[n].Store(true)
	})
	b.Logf("%s registered %s instances", time.Now().Format(time.TimeOnly), report.Count(len(all)))
	return stop
}

// events is how many of a kind the node has counted since it started.
func (b *bench) events(s *server, kind string) int {
	return int(s.rollcall.Get("/metrics").Metric(b, `rollcall_events_total{kind="`+kind+`"}`))
}

// noneEvicted asks each node, since in a cluster the next heartbeat would bring an evicted instance back unnoticed.
func (b *bench) noneEvicted(nodes ...*server) {
	for _, s := range nodes {
		if evicted := b.events(s, "expired"); evicted > 0 {
			b.Fatalf("%s evicted %d instances that were sending heartbeats", s.Command.Name, evicted)
		}
	}
}

// restart times a start after kill -9.
func (b *bench) restart(s *server) float64 {
	s.Kill()
	return timed(func() { b.launch(s.rollcall) })
}

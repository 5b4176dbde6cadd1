//go:build interop && linux

package main

import (
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const (
	defaultInterval = 30 * time.Second
	defaultLease    = 90 * time.Second
)

func (b *bench) scale() {
	const perSecond = 50
	// The same service sizes and the same proxies per service, so that a change is the same work.
	small := b.fill(b.startRollcall(), b.shape(10_000, 200))
	proxies := b.connect(small, b.mesh(200, 20, harness.Delta))
	smallCost := b.propagate(small, atLastOf(proxies), perSecond, b.seconds(2)).cpu
	b.dismiss(small, proxies)

	shape := b.shape(100_000, 2000)
	shape.Lease = defaultLease
	s := b.fill(b.startRollcall(), shape)
	proxies = b.connect(s, b.mesh(2000, 20, harness.Delta))
	// Before the first heartbeats are due, since their CPU time would hide that of the changes.
	stop := b.profile("scale-changes", s)
	cost := b.propagate(s, atLastOf(proxies), perSecond, b.seconds(2)).cpu
	stop()

	// A heartbeat for a lease that has been evicted would get a 404, which ends the run.
	renew := func(n int) { s.Do(s.Steady[n%len(s.Steady)].Heartbeat()) }
	load.ClosedLoop(connections, func(n int) bool { return n < len(s.Steady) }, renew)
	// The open-file limit rarely allows a connection for each instance.
	inFlight := make(chan struct{}, 1000)
	stopHeartbeats := load.Background(shape.Instances/int(defaultInterval.Seconds()), func(n int) {
		inFlight <- struct{}{}
		renew(n)
		<-inFlight
	})
	stop = b.profile("scale", s)
	longerThanALease := b.seconds(100) / time.Duration(b.repeats)
	loaded := b.propagate(s, atLastOf(proxies), perSecond, longerThanALease)
	stop()
	peak := b.mebibytes(s, residentPeak)
	harness.Must(b, proxies.Hold(s.All()))
	stopHeartbeats()
	proxies.Disconnect()

	var busy report.Series
	for _, perChange := range loaded.cpu {
		busy = append(busy, 100*perChange*perSecond)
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

//go:build interop && linux

package main

import (
	"runtime/debug"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// million has a third of the usual rate of heartbeats. At the whole rate, they and their senders would take two cores.
func (b *bench) million() {
	shape := b.shape(1_000_000, 10_000)
	shape.Interval, shape.Lease = 90*time.Second, 3*time.Minute
	if b.shrink == 1 { // the fleet and the proxies' buffers would fill the load's usual limit
		defer debug.SetMemoryLimit(debug.SetMemoryLimit(6 << 30))
	}
	s := b.startRollcall()
	stopHeartbeats := b.populate(shape, s)
	defer stopHeartbeats()
	proxies := b.connect(s, b.mesh(5000, 20, harness.Delta))
	stop := b.profile("million", s)
	var loaded propagation
	b.propagateOnce(&loaded, s, atLastOf(proxies), busyChanges, b.seconds(182))
	stop()
	stopHeartbeats()
	b.noneEvicted(s)
	peak := b.mebibytes(s, residentPeak)
	harness.Must(b, proxies.Hold(s.All()))
	proxies.Disconnect()

	start := b.restart(s)
	back := start + timed(func() { proxies.Connect(s.xdsAddr) })
	peakAfterRestart := b.mebibytes(s, residentPeak)
	b.dismiss(s, proxies)
	b.add(
		report.Line{Work: "Change to last proxy, p50", Unit: report.Seconds, Ours: loaded.p50},
		report.Line{Work: "Change to last proxy, p99", Unit: report.Seconds, Ours: loaded.p99, Under: 0.05},
		report.Line{Work: "Share of one core, heartbeats included", Unit: report.Percent, Ours: report.Series{100 * loaded.cpu[0] * busyChanges}},
		report.Line{Work: "Peak memory", Unit: report.MiB, Ours: report.Series{peak}, Under: 4096},
		report.Line{Work: "Start to serving, registry restored", Unit: report.Seconds, Ours: report.Series{start}, Under: 10},
		report.Line{Work: "Start until every proxy has its endpoints again", Unit: report.Seconds, Ours: report.Series{back}},
		report.Line{Work: "Peak memory until then", Unit: report.MiB, Ours: report.Series{peakAfterRestart}, Under: 4096},
	)
}

//go:build interop && linux

package main

import (
	"net/http"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// silence has some services send their last heartbeats in one burst, which is harsher than an outage that cuts them off
// over an interval. Other services change from before those leases fall silent until after they have run out.
func (b *bench) silence() {
	shape, lease := b.shape(100_000, 2000), max(b.seconds(36), 3*time.Second)
	shape.Lease = defaultLease
	s := b.startRollcall()
	s.Population = load.NewPopulation(shape)
	s.Abandon(lease)
	s.DoAll(connections, load.Requests(b, s.All(), false))
	defer load.Heartbeats(shape.Instances/2, defaultInterval, func(n int) { s.Do(s.Steady[n%len(s.Steady)].Heartbeat()) })()
	mesh := b.mesh(2000, 20, harness.Delta)
	proxies := load.NewProxies(about{b, s.name}, mesh, s.Services)
	proxies.Connect(s.xdsAddr)

	// On a stalled machine some have been evicted already, and rightly.
	toAbandoned := func(request func(load.Instance) load.Request) (evicted []bool) {
		evicted = make([]bool, len(s.Abandoned))
		load.ClosedLoop(connections, func(n int) bool { return n < len(evicted) }, func(n int) {
			s.Exchange(request(s.Abandoned[n]), func(status int, _ []byte) { evicted[n] = status == http.StatusNotFound })
		})
		return evicted
	}
	firstSilence := time.Now().Add(lease / 2)
	burst := timed(func() { toAbandoned(func(i load.Instance) load.Request { return i.Heartbeat() }) })
	b.settle(s)
	time.Sleep(time.Until(firstSilence) - b.seconds(1))
	stop := b.profile("silence", s)
	var others propagation
	b.propagateOnce(&others, s, atLastOf(proxies), busyChanges, lease/2+time.Duration(burst*float64(time.Second))+b.seconds(3))
	stop()

	load.Poll(b, 10*time.Millisecond, "half of the leases to fall silent", func() bool { return b.events(s, "fell-silent") >= len(s.Abandoned) })
	harness.Eventually(b, func() error {
		listed := s.All()
		evicted := toAbandoned(func(i load.Instance) load.Request { return load.NewRequest("GET", i.Path(), "", load.AcceptJSON) })
		listed = listed[:len(listed)-len(s.Abandoned)]
		for n, instance := range s.Abandoned {
			if !evicted[n] {
				listed = append(listed, instance)
			}
		}
		return proxies.Hold(listed)
	})
	proxies.Disconnect()

	watchers := float64(mesh.Proxies*mesh.Each) / float64(len(s.Services))
	calling, idle := load.CheckRates(b, s.xdsAddr, s.Abandoned[0].Service)
	b.add(
		report.Line{Work: "Other services' changes to last proxy, p50", Unit: report.Seconds, Ours: others.p50},
		report.Line{Work: "Other services' changes to last proxy, p99", Unit: report.Seconds, Ours: others.p99, Under: 0.1},
		report.Line{Work: "The slowest of them", Unit: report.Seconds, Ours: others.slowest, Under: 0.1},
		report.Line{Work: "Checks of a suspect, if its 20 proxies all call its service", Unit: report.PerSecond, Ours: report.Series{watchers * calling}},
		report.Line{Work: "Checks of a suspect, if none of them has called it", Unit: report.PerSecond, Ours: report.Series{watchers * idle}},
	)
}

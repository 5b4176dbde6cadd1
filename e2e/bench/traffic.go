//go:build interop && linux

package main

import (
	"net"
	"net/http"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

func (b *bench) traffic() {
	b.reportsInEnvoy()
	b.reportsInRollcall()
}

// reportsInEnvoy has two sidecars take short turns, so that whatever else the machine does weighs on both alike.
func (b *bench) reportsInEnvoy() {
	const callers, turns, perTurn = 8, 6, 500
	s := b.startRollcall()
	defer s.Kill()
	for range 3 {
		listener, err := net.Listen("tcp", harness.FreeAddr(b))
		harness.Must(b, err)
		backend := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
		go func() { _ = backend.Serve(listener) }() // ends with Close
		defer backend.Close()
		s.rollcall.Eureka().Register(harness.Instance{App: "orders", Addr: listener.Addr().String()})
	}
	request := load.Request("GET / HTTP/1.1\r\nHost: orders\r\n\r\n")
	var sidecars []*server
	for _, edit := range []func(harness.Object){nil, harness.WithoutReports} {
		envoy := harness.StartEnvoy(b, harness.EnvoyOptions{XDS: []string{s.xdsAddr}, Edit: edit})
		defer envoy.Kill()
		envoy.WaitRoute("orders")
		sidecars = append(sidecars, &server{Process: envoy.Process, Client: load.NewClient(b, envoy.Addr), name: "Envoy"})
	}
	call := func(sidecar *server) {
		load.ClosedLoop(callers, func(n int) bool { return n < b.count(perTurn) }, func(int) { sidecar.Do(request) })
	}
	costs := make([]report.Series, len(sidecars))
	for repeat := range 1 + b.repeats {
		// The whole time counts, since reports are sent between turns too.
		before := []float64{sidecars[0].cpu(), sidecars[1].cpu()}
		for turn := range 2 * turns {
			call(sidecars[(turn+1)/2%2])
		}
		for i, sidecar := range sidecars {
			if repeat > 0 { // the first warms up
				costs[i] = append(costs[i], (sidecar.cpu()-before[i])/float64(turns*b.count(perTurn)))
			}
		}
	}
	b.add(report.Line{Work: "Envoy's CPU per request", Unit: report.Seconds, Ours: costs[0], Peer: "without reports", Theirs: costs[1], Times: 1 / 1.1})
}

func (b *bench) reportsInRollcall() {
	s := b.fill(b.startRollcall(), b.shape(10_000, 1000))
	mesh := b.mesh(2000, 20, harness.Delta)
	b.connect(s, mesh)
	// Envoy reports on the connection that it has already, so these connections are no cost of reports.
	reporters := load.NewReporters(b, mesh, s.Population, s.xdsAddr)
	b.settle(s)
	before := b.mebibytes(s, residentNow)
	load.ClosedLoop(connections, func(n int) bool { return n < len(reporters) }, func(n int) {
		reporters[n].OpenLoadReports()
		reporters[n].Send()
	})

	interval := snapshot.ReportInterval / time.Duration(b.shrink)
	// Real proxies are on other machines, and do not all catch up at once when this one stalls.
	inFlight := make(chan struct{}, connections)
	round := func() {
		load.OpenLoop(int(float64(len(reporters))/interval.Seconds()), func(n int) bool { return n < len(reporters) }, func(n int, _ time.Time) {
			inFlight <- struct{}{}
			reporters[n].Send()
			<-inFlight
		})
	}
	read := func(path string) report.Series {
		return b.repeat(func() float64 { return timed(func() { s.Do(load.NewRequest("GET", path, "", load.AcceptJSON)) }) })
	}
	var table traffic.Table
	harness.Must(b, s.rollcall.Get("/api/v1/traffic").JSON(&table))
	var sum traffic.Counts
	for _, row := range table.Rows {
		sum.Add(row.Counts)
	}
	var calls uint64
	for _, reporter := range reporters {
		calls += reporter.Calls
	}
	if sum.Calls() != calls {
		b.Fatalf("%d calls were counted, of %d", sum.Calls(), calls)
	}
	stop := b.profile("traffic", s)
	var memory report.Series
	busy := b.repeat(func() float64 {
		defer func() { memory = append(memory, max(b.mebibytes(s, residentNow)-before, 1)) }()
		return 100 * cpuDuring(round, s) / interval.Seconds()
	})
	stop()
	b.add(
		report.Line{Work: "Share of one core", Unit: report.Percent, Ours: busy, Under: 25},
		report.Line{Work: "Memory that reports add", Unit: report.MiB, Ours: memory, Under: 150},
		report.Line{Work: "Traffic of all services", Unit: report.Seconds, Ours: read("/api/v1/traffic")},
		report.Line{Work: "Traffic of every caller to every service", Unit: report.Seconds, Ours: read("/api/v1/traffic?by=caller")},
		report.Line{Work: "A scrape of the traffic metrics", Unit: report.Seconds, Ours: read("/metrics/traffic")},
	)
}

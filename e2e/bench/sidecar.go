//go:build interop && linux

package main

import (
	"fmt"
	"net"
	"net/http"
	"runtime"
	"strconv"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

// calledServices is how many services the sidecar's application calls, as in the other parts.
const calledServices = 20

// proxy is a way for an application to reach its services, and the processes that it takes.
type proxy struct {
	*load.Client
	processes []*server

	cpu, added report.Series
}

// sidecarWorkers is what `rollcall sidecar` gives its Envoy, and so what the others get.
var sidecarWorkers = min(runtime.GOMAXPROCS(0), 4)

func (b *bench) sidecar() {
	var backends []string
	for range 3 * calledServices {
		backends = append(backends, b.startEmptyBackend())
	}
	var requests []load.Request
	for i := range calledServices {
		requests = append(requests, load.Request(fmt.Sprintf("GET / HTTP/1.1\r\nHost: called-%d\r\n\r\n", i)))
	}
	use := func(p *proxy) *proxy {
		load.ClosedLoop(4, func(n int) bool { return n < 100*len(requests) }, func(n int) { p.Do(requests[n%len(requests)]) })
		return p
	}
	among := func(services int) *server {
		s := b.fill(b.startRollcall(), b.shape(20*services, services))
		for i, addr := range backends {
			s.rollcall.Eureka().Register(harness.Instance{App: fmt.Sprint("called-", i%calledServices), Addr: addr, Duration: time.Hour})
		}
		return s
	}
	bare := use(b.envoyProxy(b.startBare(backends[0], "$UPSTREAM", "", sidecarWorkers)))
	usual, large := among(500), among(5000)
	ours, inLarge := use(b.startSidecar(usual)), use(b.startSidecar(large))
	all := use(b.envoyProxy(harness.StartEnvoy(b, harness.EnvoyOptions{XDS: []string{usual.xdsAddr}, Workers: sidecarWorkers})))
	time.Sleep(2 * snapshot.ReportInterval / time.Duration(b.shrink)) // reports take memory too

	bareMemory := b.privateMemory(bare.processes...)
	memory := func(work string, times float64, processes ...*server) report.Line {
		return report.Line{Work: work, Unit: report.MiB, Ours: b.privateMemory(processes...), Peer: "a bare Envoy", Theirs: bareMemory, Times: times}
	}
	b.add(
		memory("Private memory of `rollcall sidecar` and its Envoy, among 500 services", 0.5, ours.processes...),
		memory("The same among 5,000 services", 0.5, inLarge.processes...),
		memory("Its Envoy alone, among 500", 0, ours.processes[1]),
		report.Line{Work: "An Envoy that holds all 500 services", Unit: report.MiB, Ours: b.privateMemory(all.processes...), Under: 40},
	)
	large.Kill()
	b.costOfCalls(ours, bare, load.NewClient(b, backends[0]), requests[0])
	b.costOfOthersChanges(usual, ours, all)
}

func (b *bench) startEmptyBackend() (addr string) {
	listener, err := net.Listen("tcp", harness.FreeAddr(b))
	harness.Must(b, err)
	backend := &http.Server{Handler: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})}
	go func() { _ = backend.Serve(listener) }() // ends with Close
	b.Cleanup(func() { backend.Close() })
	return listener.Addr().String()
}

func (b *bench) envoyProxy(envoy *harness.Envoy) *proxy {
	return &proxy{Client: load.NewClient(about{b, "Envoy"}, envoy.Addr), processes: []*server{{Process: envoy.Process, name: "Envoy"}}}
}

// startSidecar returns the processes of the command and of its Envoy, in that order.
func (b *bench) startSidecar(s *server) *proxy {
	addr := harness.FreeAddr(b)
	process := harness.Start(b, harness.Command{Name: "sidecar", Path: harness.Binary(b), Args: []string{
		"sidecar", "--app", "checkout", "--server", s.rollcall.URL, "--xds-addr", s.xdsAddr,
		"--envoy", harness.EnvoyBinary(b), "--listen", addr, "--admin-port", strconv.Itoa(harness.FreePort(b)),
	}})
	process.WaitLog("the sidecar is ready")
	return &proxy{Client: load.NewClient(about{b, "the sidecar"}, addr), processes: []*server{
		{Process: process, name: "the sidecar"}, {Process: process, child: process.EnvoyPID(), name: "its Envoy"},
	}}
}

func (b *bench) privateMemory(processes ...*server) report.Series {
	var sum float64
	for _, process := range processes {
		sum += b.mebibytes(process, residentPrivate)
	}
	return report.Series{sum}
}

// costOfCalls has the proxies take short turns, so that whatever else the machine does weighs on both alike.
func (b *bench) costOfCalls(ours, bare *proxy, direct *load.Client, request load.Request) {
	const turns = 8
	perTurn := b.count(1000)
	for range b.repeats {
		took := map[*load.Client]report.Series{}
		// The whole time counts, since reports are sent between turns too.
		var oursCPU float64
		bareCPU := cpuDuring(func() {
			oursCPU = cpuDuring(func() {
				for range turns {
					for _, client := range []*load.Client{direct, ours.Client, bare.Client} {
						for range perTurn {
							took[client] = append(took[client], timed(func() { client.Do(request) }))
						}
					}
				}
			}, ours.processes...)
		}, bare.processes...)
		for p, cpu := range map[*proxy]float64{ours: oursCPU, bare: bareCPU} {
			p.cpu = append(p.cpu, cpu/float64(turns*perTurn))
			p.added = append(p.added, took[p.Client].Quantile(0.99)-took[direct].Median())
		}
	}
	const peer, within = "a bare Envoy", 1 / 1.25
	b.add(
		report.Line{Work: "CPU for a call, with reports on", Unit: report.Seconds, Ours: ours.cpu, Peer: peer, Theirs: bare.cpu, Times: within},
		report.Line{Work: "Latency added to a call, p99", Unit: report.Seconds, Ours: ours.added, Peer: peer, Theirs: bare.added, Times: within},
	)
}

// costOfOthersChanges lasts for one report each time, since an idle Envoy does most of its work then.
func (b *bench) costOfOthersChanges(s *server, ours, all *proxy) {
	length := snapshot.ReportInterval / time.Duration(b.shrink)
	changes := max(int(length.Seconds()*changesPerSecond), 2)
	var idle, busy, holdingAll report.Series
	for range b.repeats {
		idle = append(idle, cpuDuring(func() { time.Sleep(length) }, ours.processes...))
		holdingAll = append(holdingAll, cpuDuring(func() {
			busy = append(busy, cpuDuring(func() {
				load.OpenLoop(changesPerSecond, func(n int) bool { return n < changes }, func(int, time.Time) {
					b.mu.Lock()
					request := s.Next().Request(b)
					b.mu.Unlock()
					s.Do(request)
				})
			}, ours.processes...))
		}, all.processes...))
	}
	const work = "CPU in 5 s with 100 changes to services that it never calls"
	b.add(
		report.Line{Work: work, Unit: report.Seconds, Ours: busy, Peer: "with no change", Theirs: idle, Times: 1 / 1.25},
		report.Line{Work: work, Unit: report.Seconds, Ours: busy, Peer: "an Envoy that holds all", Theirs: holdingAll},
	)
}

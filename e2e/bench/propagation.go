//go:build interop && linux

package main

import (
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const changesPerSecond = 20

// propagation is how long changes took to arrive, and the servers' CPU time for each.
type propagation struct{ p50, p99, slowest, cpu report.Series }

// expectation is called before a change is sent. It returns a wait for the time of the change's arrival.
type expectation func(load.Change) (wait func() time.Time)

func atLastOf(proxies *load.Proxies) expectation {
	return func(change load.Change) func() time.Time { return proxies.Expect(change).Wait }
}

// propagate makes changes at a steady rate, for so long in each repeat.
func (b *bench) propagate(s *server, expect expectation, perSecond int, each time.Duration) (result propagation) {
	for range b.repeats {
		b.propagateOnce(&result, s, expect, perSecond, each)
	}
	return result
}

func (b *bench) propagateOnce(result *propagation, s *server, expect expectation, perSecond int, length time.Duration) {
	changes := make([]load.Change, max(int(length.Seconds()*float64(perSecond)), 2))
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
	result.slowest, result.cpu = append(result.slowest, took.Quantile(1)), append(result.cpu, cpu/float64(len(changes)))
}

func (b *bench) connect(s *server, mesh load.Mesh, xdsAddrs ...string) *load.Proxies {
	mesh.Each = min(mesh.Each, len(s.Services))
	proxies := load.NewProxies(about{b, s.name}, mesh, s.Services)
	if len(xdsAddrs) == 0 {
		xdsAddrs = []string{s.xdsAddr}
	}
	proxies.Connect(xdsAddrs...)
	harness.Eventually(about{b, s.name}, func() error { return proxies.Hold(s.All()) })
	b.settle(s)
	return proxies
}

// dismiss checks that the proxies ended up right, and frees the machine for the next server.
func (b *bench) dismiss(s *server, proxies *load.Proxies) {
	harness.Must(about{b, s.name}, proxies.Hold(s.All()))
	proxies.Disconnect()
	s.Close()
	s.Kill()
}

//go:build interop && linux

package main

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

type options struct {
	repeats  int
	java     bool
	profiles string
	// shrink divides sizes and durations, for the smoke test.
	shrink int
}

// bench is one part as it runs.
type bench struct {
	harness.T
	options

	background sync.WaitGroup
	blamed     atomic.Pointer[string]
	mu         sync.Mutex
	lines      []report.Line
}

func (b *bench) add(lines ...report.Line) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.lines = append(b.lines, lines...)
}

func (b *bench) finish() []report.Line {
	b.background.Wait()
	return b.lines
}

func (b *bench) count(n int) int { return max(n/b.shrink, 1) }

func (b *bench) seconds(n int) time.Duration {
	return time.Duration(n) * time.Second / time.Duration(b.shrink)
}

func (b *bench) shape(instances, services int) load.Shape {
	return load.Shape{Instances: b.count(instances), Services: b.count(services)}
}

func (b *bench) usualShape() load.Shape { return b.shape(10_000, 500) }

func (b *bench) mesh(proxies, each int, variant harness.Variant) load.Mesh {
	return load.Mesh{Proxies: b.count(proxies), Each: each, Variant: variant}
}

// repeat collects a figure from each repeat.
func (b *bench) repeat(measure func() float64) (series report.Series) {
	for range b.repeats {
		series = append(series, measure())
	}
	return series
}

func timed(work func()) float64 {
	start := time.Now()
	work()
	return time.Since(start).Seconds()
}

// settle waits until the servers have finished what earlier work left them, such as compiling or collecting garbage.
// One with steady work of its own gets a few seconds.
func (b *bench) settle(servers ...*server) {
	runtime.GC()
	const glance = 50 * time.Millisecond
	for more := load.For(b.seconds(3)); more(1); {
		if cpuDuring(func() { time.Sleep(glance) }, servers...) < glance.Seconds()/10 {
			return
		}
	}
}

// samples gathers durations from many goroutines.
type samples struct {
	mu sync.Mutex
	report.Series
}

func (s *samples) add(took time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.Series = append(s.Series, took.Seconds())
}

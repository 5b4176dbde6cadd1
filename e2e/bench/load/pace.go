package load

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// ClosedLoop has workers call do with 0, 1, 2… while more says so, and returns how many calls they made.
func ClosedLoop(workers int, more func(n int) bool, do func(n int)) int {
	var next, done atomic.Int64
	var group sync.WaitGroup
	for range workers {
		group.Go(func() {
			for n := int(next.Add(1) - 1); more(n); n = int(next.Add(1) - 1) {
				do(n)
				done.Add(1)
			}
		})
	}
	group.Wait()
	return int(done.Load())
}

// For is a condition for a loop that lasts so long from now.
func For(duration time.Duration) func(int) bool {
	end := time.Now().Add(duration)
	return func(n int) bool { return n == 0 || time.Now().Before(end) }
}

// timerSlack is how late Go's timers can be on an idle machine.
const timerSlack = 1200 * time.Microsecond

// OpenLoop starts do at a fixed rate, whether or not earlier calls have returned, and then waits for them all.
// Latency counts from the time that a call was due, so a stall is charged to every call that it delays.
func OpenLoop(perSecond int, more func(n int) bool, do func(n int, due time.Time)) {
	var group sync.WaitGroup
	start, interval := time.Now(), time.Second/time.Duration(perSecond)
	for n := 0; more(n); n++ {
		due := start.Add(time.Duration(n) * interval)
		if interval < 10*timerSlack { // spinning would take the server's CPU
			time.Sleep(time.Until(due))
		} else {
			for time.Sleep(time.Until(due) - timerSlack); time.Now().Before(due); {
			}
		}
		group.Go(func() { do(n, due) })
	}
	group.Wait()
}

// Background is an OpenLoop that runs until stop is called.
func Background(perSecond int, do func(n int)) (stop func()) {
	var stopped atomic.Bool
	var group sync.WaitGroup
	group.Go(func() {
		OpenLoop(perSecond, func(int) bool { return !stopped.Load() }, func(n int, _ time.Time) { do(n) })
	})
	return func() {
		stopped.Store(true)
		group.Wait()
	}
}

// Heartbeats calls send with 0, 1, 2… as often as so many instances renew, until stop is called.
func Heartbeats(instances int, interval time.Duration, send func(n int)) (stop func()) {
	// The open-file limit rarely allows a connection for each instance.
	inFlight := make(chan struct{}, 1000)
	return Background(max(instances/int(interval.Seconds()), 1), func(n int) {
		inFlight <- struct{}{}
		defer func() { <-inFlight }()
		send(n)
	})
}

// Poll waits for a condition. Unlike the harness's waits it never slows down, so it can be timed.
func Poll(t harness.T, every time.Duration, what string, done func() bool) {
	for start := time.Now(); !done(); time.Sleep(every) {
		if time.Since(start) > harness.Patience || t.Failed() {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

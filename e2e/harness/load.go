package harness

import (
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Call is one request of a Load and its outcome.
type Call struct {
	ID      string // sent as RequestHeader
	Method  string
	Sent    time.Time
	Took    time.Duration
	Backend string // who answered
	Err     error  // nil for a 2xx
}

// Calls is a record of requests, in the order in which they ended.
type Calls []Call

// Since returns the calls sent at or after a time.
func (c Calls) Since(when time.Time) Calls {
	return slices.DeleteFunc(slices.Clone(c), func(call Call) bool { return call.Sent.Before(when) })
}

// Failed returns the calls that got no 2xx.
func (c Calls) Failed() Calls {
	return slices.DeleteFunc(slices.Clone(c), func(call Call) bool { return call.Err == nil })
}

// FailedOrSlow returns the calls that got no 2xx, or took at least so long.
func (c Calls) FailedOrSlow(slow time.Duration) Calls {
	return slices.DeleteFunc(slices.Clone(c), func(call Call) bool { return call.Err == nil && call.Took < slow })
}

// ByBackend counts the successful calls that each backend answered.
func (c Calls) ByBackend() map[string]int {
	counts := map[string]int{}
	for _, call := range c {
		if call.Err == nil {
			counts[call.Backend]++
		}
	}
	return counts
}

// OK returns nil if there were calls and none failed.
func (c Calls) OK() error {
	if len(c) == 0 {
		return errors.New("no request was sent")
	}
	if failed := c.Failed(); len(failed) > 0 {
		first := failed[0]
		return fmt.Errorf("%d of %d requests failed, first a %s sent at %s that took %v: %w",
			len(failed), len(c), first.Method, first.Sent.Format("15:04:05.000"), first.Took, first.Err)
	}
	return nil
}

// Load is steady traffic: four callers that each alternate GET and POST, with
// 20 ms between requests.
type Load struct {
	t       T
	stop    func()
	callers sync.WaitGroup

	mu    sync.Mutex
	calls Calls
}

// StartLoad sends copies of request until Stop. A request with a Method keeps it.
func StartLoad(t T, request Request) *Load {
	done := make(chan struct{})
	l := &Load{t: t, stop: sync.OnceFunc(func() { close(done) })}
	for caller := range 4 {
		l.callers.Go(func() {
			for n := caller; ; n++ {
				call := request.call(n)
				l.mu.Lock()
				l.calls = append(l.calls, call)
				l.mu.Unlock()
				select {
				case <-done:
					return
				case <-time.After(20 * time.Millisecond):
				}
			}
		})
	}
	t.Cleanup(l.stop)
	return l
}

// Repeat sends n copies of the request, one after another, as a Load would.
func (r Request) Repeat(n int) Calls {
	calls := make(Calls, n)
	for i := range calls {
		calls[i] = r.call(i)
	}
	return calls
}

// Pace sends n copies of the request at a steady rate, each whether or not the earlier ones have been answered.
func (r Request) Pace(perSecond, n int) Calls {
	calls := make(Calls, n)
	var callers sync.WaitGroup
	ticker := time.NewTicker(time.Second / time.Duration(perSecond))
	defer ticker.Stop()
	for i := range calls {
		callers.Go(func() { calls[i] = r.call(i) })
		<-ticker.C
	}
	callers.Wait()
	return calls
}

// GivingUpAfter returns the request as a caller with a timeout sends it.
func (r Request) GivingUpAfter(timeout time.Duration) Request {
	r.Client = NewClient(nil)
	r.Client.Timeout = timeout
	return r
}

func (r Request) call(n int) Call {
	id := rand.Text()
	if r.Method == "" {
		r.Method = http.MethodGet
		if n%2 == 1 {
			r.Method, r.Body = http.MethodPost, id
		}
	}
	header := http.Header{RequestHeader: {id}}
	maps.Copy(header, r.Header)
	r.Header = header
	sent := time.Now()
	reply := r.Send()
	return Call{ID: id, Method: r.Method, Sent: sent, Took: time.Since(sent), Backend: reply.Backend(), Err: reply.OK()}
}

// Calls returns the requests that have ended so far.
func (l *Load) Calls() Calls {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.calls)
}

// Next waits for at least n requests sent from now on to end, and returns them.
func (l *Load) Next(n int) Calls {
	l.t.Helper()
	var calls Calls
	now := time.Now()
	Eventually(l.t, func() error {
		if calls = l.Calls().Since(now); len(calls) < n {
			return fmt.Errorf("only %d of %d requests have ended", len(calls), n)
		}
		return nil
	})
	return calls
}

// Stop waits for the requests in flight and returns the whole record.
func (l *Load) Stop() Calls {
	l.stop()
	l.callers.Wait()
	return l.Calls()
}

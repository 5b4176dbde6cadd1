package server

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

const (
	// freezePulse is how often a running process notes the time.
	freezePulse = 200 * time.Millisecond
	// shortestTimeout is how soon a caller may give up on a node. A longer gap between pulses is a freeze.
	shortestTimeout = time.Second
	// backlogTime is how long after a freeze requests may be ones that arrived during it.
	backlogTime = 2 * time.Second
	// hangUpTime is how long it may take to notice that the caller of such a request has gone.
	hangUpTime = 200 * time.Millisecond
)

var errAbandoned = errors.New("the caller hung up while this node was frozen")

// freezeFilter deals with the writes that queued up while the process was frozen. Their callers may have given up
// and written again, and the older write must not undo the newer.
type freezeFilter struct {
	// drop refuses abandoned writes, for a node whose callers can turn to another. Otherwise they only go first.
	drop bool

	mu                  sync.Mutex
	pulse, backlogUntil time.Time
}

func (f *freezeFilter) run(ctx context.Context) {
	for f.backlogged(); wait.For(ctx, freezePulse); {
		f.backlogged()
	}
}

// backlogged notes the time, and reports whether a freeze has only just ended.
func (f *freezeFilter) backlogged() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	now := time.Now()
	if !f.pulse.IsZero() && now.Sub(f.pulse) > shortestTimeout {
		f.backlogUntil = now.Add(backlogTime)
	}
	f.pulse = now
	return now.Before(f.backlogUntil)
}

// admit holds a write just after a freeze until it is known whether its caller has gone, as ctx then says.
func (f *freezeFilter) admit(ctx context.Context) error {
	if f.abandoned(ctx) && f.drop {
		return errAbandoned
	}
	return nil
}

func (f *freezeFilter) abandoned(ctx context.Context) bool {
	return f.backlogged() && !wait.For(ctx, hangUpTime)
}

// guard admits the writes of operators, whose requests have no body. It drops an abandoned one in any mode, since
// the operator was told that it failed.
func (f *freezeFilter) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet || !f.abandoned(r.Context()) {
			next.ServeHTTP(w, r)
		} else {
			http.Error(w, errAbandoned.Error(), http.StatusServiceUnavailable)
		}
	})
}

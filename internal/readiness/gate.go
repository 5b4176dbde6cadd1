// Package readiness decides when a node knows enough to answer reads. An empty or partial answer would replace
// the good view that clients and proxies already have.
package readiness

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// Gate withholds reads and xDS while anything holds it. The zero Gate is open.
type Gate struct {
	// BeforeRelease, if set, runs as each hold ends. It lets whatever lags behind the registry catch up,
	// since a proxy that has been waiting is answered the moment that the gate opens. Set it before any hold can end.
	BeforeRelease func()

	closed atomic.Bool

	mu        sync.Mutex
	reasons   []*string
	opened    chan struct{}
	onEarlier func(sign string)
}

// Hold closes the gate until release is called, which may be done more than once.
// The reason is shown to callers that are refused.
func (g *Gate) Hold(reason string) (release func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.reasons) == 0 {
		g.opened = make(chan struct{})
		g.closed.Store(true)
	}
	g.reasons = append(g.reasons, &reason)
	return sync.OnceFunc(func() {
		if g.BeforeRelease != nil {
			g.BeforeRelease()
		}
		g.mu.Lock()
		defer g.mu.Unlock()
		g.reasons = slices.DeleteFunc(g.reasons, func(other *string) bool { return other == &reason })
		if len(g.reasons) == 0 {
			g.closed.Store(false)
			close(g.opened)
		}
	})
}

// Ready reports whether reads may be answered.
func (g *Gate) Ready() bool { return !g.closed.Load() }

// Reason says why the gate is closed, or is empty.
func (g *Gate) Reason() string {
	if g.Ready() {
		return "" // without the lock, since every read asks
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.reasons) == 0 {
		return ""
	}
	return *g.reasons[0]
}

// Err is the refusal of a read while the gate is closed, and otherwise nil.
func (g *Gate) Err() error {
	if reason := g.Reason(); reason != "" {
		return errors.New("not ready: " + reason)
	}
	return nil
}

// Wait returns once the gate is open, or with the context's error.
func (g *Gate) Wait(ctx context.Context) error {
	if g.Ready() {
		return nil
	}
	g.mu.Lock()
	opened := g.opened
	g.mu.Unlock()
	if !wait.Until(ctx, opened) {
		return ctx.Err()
	}
	return nil
}

// SawEarlierLife reports a caller that has talked to a registry here before: a proxy that reconnects with
// versions, a heartbeat for an unknown lease, a request for deltas from a client that has not fetched in full.
// It may close the gate, so call it before Ready or Wait.
func (g *Gate) SawEarlierLife(sign string) {
	g.mu.Lock()
	react := g.onEarlier
	g.mu.Unlock()
	if react != nil {
		react(sign)
	}
}

// OnEarlierLife sets what SawEarlierLife does; nil makes it do nothing.
func (g *Gate) OnEarlierLife(react func(sign string)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.onEarlier = react
}

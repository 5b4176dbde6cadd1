// Package readiness decides when a node knows enough to answer reads. An empty or partial answer would replace
// the good copy that clients and proxies already have.
//
// Each backend adds a Source to the node's Gate. A source is loading until it reports that its copy is synced, or
// that it is unconfirmed: loaded, but perhaps incomplete. The node's State follows from those reports:
//
//	Loading      some source is loading
//	Synced       else, a source is synced or the warm-up is over; nothing leaves this state
//	WarmingUp    else, there is reason to think that running instances are missing
//	Provisional  else, which happens only on loopback; evidence of lost state leads to WarmingUp
//
// The gate is open in Provisional and Synced, unless something holds it. Writes are taken in every state.
//
// Lock order: Gate.updating, the registry's lock, Gate.mu. Callbacks run under the first alone.
package readiness

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// State is how far a node can trust its copy of the registry.
type State uint8

// The states; see the package comment.
const (
	Synced State = iota
	Provisional
	WarmingUp
	Loading
)

func (s State) servesReads() bool { return s == Synced || s == Provisional }

// Gate withholds reads and xDS until the node is ready. The zero Gate is open, and never warms up.
// Its exported fields must not change once the backends run.
type Gate struct {
	// WarmUp is the longest that an unconfirmed node withholds reads. A third of it is taken as the heartbeat
	// interval of the instances that have not registered yet.
	WarmUp time.Duration
	// Loopback says that only this machine can reach the node. It is then most likely a developer's, and empty
	// because nothing is running.
	Loopback bool
	// BeforeOpen, if set, lets whatever lags behind the registry catch up, since a proxy that has been waiting is
	// answered the moment that the gate opens.
	BeforeOpen func()
	Log        *zap.Logger

	closed atomic.Bool
	// updating makes each change and its callbacks one step.
	updating sync.Mutex

	mu      sync.Mutex
	sources []*Source
	holds   []*string
	timer   warmUpTimer
	// evidence is the first report that clients used an earlier process.
	evidence string
	// synced is set by a source, or by the end of the warm-up.
	synced  bool
	shown   verdict
	changed wait.Broadcast
}

// verdict is a state, and why reads are withheld if they are.
type verdict struct {
	state  State
	reason string
}

// Hold keeps the gate closed, whatever the state, until release is called, which may be done more than once.
// The reason is shown to callers that are refused.
func (g *Gate) Hold(reason string) (release func()) {
	g.update(func() { g.holds = append(g.holds, &reason) })
	return sync.OnceFunc(func() {
		g.update(func() { g.holds = slices.DeleteFunc(g.holds, func(other *string) bool { return other == &reason }) })
	})
}

// update makes a change under g.mu, then shows the verdict that follows from it.
func (g *Gate) update(change func()) {
	g.updating.Lock()
	defer g.updating.Unlock()
	g.mu.Lock()
	doubtBefore := g.doubt()
	change()
	doubt, before, next := g.doubt(), g.shown, g.decide()
	g.mu.Unlock()

	if !next.state.servesReads() {
		g.show(next) // at once, since recording may wait for a disk
	}
	for _, source := range g.sources {
		source.record(doubt == "")
	}
	if g.BeforeOpen != nil && before.reason != "" && next.state.servesReads() {
		g.BeforeOpen()
	}
	g.show(next)
	g.logWarmUp(doubtBefore, doubt)
}

func (g *Gate) show(next verdict) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.shown = next
	g.closed.Store(next.reason != "")
	g.changed.Send()
}

func (g *Gate) decide() verdict {
	for _, source := range g.sources {
		if source.loading != "" {
			return verdict{Loading, source.loading}
		}
	}
	if doubt := g.doubt(); doubt != "" {
		return verdict{WarmingUp, "warming up for at most " + g.WarmUp.String() + " while instances register again: " + doubt}
	}
	next := verdict{state: Provisional}
	if g.confirmed() {
		next.state = Synced
	}
	if len(g.holds) > 0 {
		next.reason = *g.holds[0]
	}
	return next
}

func (g *Gate) confirmed() bool { return g.synced || g.WarmUp == 0 }

func (g *Gate) current() (verdict, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.shown, g.changed.Next()
}

// State leaves out holds.
func (g *Gate) State() State {
	shown, _ := g.current()
	return shown.state
}

// Ready reports whether reads may be answered.
func (g *Gate) Ready() bool { return !g.closed.Load() }

// Reason says why the gate is closed, or is empty.
func (g *Gate) Reason() string {
	if g.Ready() {
		return "" // without the lock, since every read asks
	}
	shown, _ := g.current()
	return shown.reason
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
	if g.Ready() || g.await(ctx, func(shown verdict) bool { return shown.reason == "" }) {
		return nil
	}
	return ctx.Err()
}

// AwaitRegistry waits until the registry is fit to serve, though the gate may still be held.
// It reports whether that came before ctx was done.
func (g *Gate) AwaitRegistry(ctx context.Context) bool {
	return g.await(ctx, func(shown verdict) bool { return shown.state.servesReads() })
}

func (g *Gate) await(ctx context.Context, reached func(verdict) bool) bool {
	for {
		shown, changed := g.current()
		if reached(shown) {
			return true
		}
		if !wait.Until(ctx, changed) {
			return false
		}
	}
}

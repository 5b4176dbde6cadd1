package readiness

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry"
)

// DefaultLimit is the longest warm-up: three of Eureka's heartbeat intervals.
const DefaultLimit = 3 * registry.DefaultRenewalInterval

// These signs, given to Gate.SawEarlierLife, are proof. Any other counts only until the first registration,
// after which it is more likely an evicted instance or someone trying the API.
const (
	// SignProxy is for a proxy that holds versions which this process did not send it.
	SignProxy = "a proxy reconnected with versions from an earlier run"
	// SignClient is for a client library that carries on where it left off, which no new one does.
	SignClient = "a Eureka client carried on from an earlier run"
)

// IsProof reports whether a sign is one of those.
func IsProof(sign string) bool { return sign == SignProxy || sign == SignClient }

// Options describe a node that starts without a view it can vouch for.
type Options struct {
	// Limit is the longest that reads are withheld, counted from the start. A third of it is taken as the
	// heartbeat interval of instances that have not shown up yet.
	Limit time.Duration
	// Because, if set, withholds reads from the start and says why. Otherwise that takes a sign of an earlier life.
	Because string
	// Trusted, if set, is told whether the view is being served: at the start, and at each change.
	Trusted func(bool)
	// Vouched, if set, is closed once the view has been copied from a server that has it. That ends the warm-up.
	Vouched <-chan struct{}
	// Deaf, if set, reports whether the node cannot learn of instances just now.
	Deaf func() bool
	Log  *zap.Logger
}

// WarmUp withholds reads until a running fleet has had time to register again.
type WarmUp struct {
	opts       Options
	gate       *Gate
	registry   *registry.Registry
	started    time.Time
	stopFollow func()

	// heard is taken under the registry's lock, so nothing slow happens under it.
	heard struct {
		sync.Mutex
		// reached is when clients were first known to be able to reach the node.
		reached     time.Time
		lastArrival time.Time
		interval    time.Duration
	}

	mu      sync.Mutex
	release func()
	over    bool
}

// Begin must be called before the node listens, and followed by Run.
func Begin(gate *Gate, reg *registry.Registry, opts Options) *WarmUp {
	if opts.Trusted == nil {
		opts.Trusted = func(bool) {}
	}
	w := &WarmUp{opts: opts, gate: gate, registry: reg, started: time.Now()}
	w.heard.interval = opts.Limit / 3
	if opts.Because != "" {
		w.hold(opts.Because)
	} else {
		// On loopback no DNS record or load balancer has to catch up.
		w.heard.reached = w.started
		opts.Trusted(true)
	}
	w.stopFollow = reg.Follow(w.noteRestored, w.noteArrival)
	gate.OnEarlierLife(w.noteSign)
	return w
}

// Run opens the gate when the warm-up is over. If ctx ends first the gate stays as it is.
func (w *WarmUp) Run(ctx context.Context) {
	defer w.stopFollow()
	defer w.gate.OnEarlierLife(nil)
	if !w.wait(ctx) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.over = true
	if w.release != nil {
		w.opts.Trusted(true)
		w.release()
		w.opts.Log.Info("warm-up is over", zap.Int("instances", w.registry.Len()),
			zap.Duration("took", time.Since(w.started).Round(time.Millisecond)))
	}
}

// wait reports whether the warm-up ended before ctx did. Time in which no instance could have been heard does not count.
func (w *WarmUp) wait(ctx context.Context) bool {
	const step = time.Second
	var lost time.Duration
	for {
		began := time.Now()
		pause := min(w.end().Add(lost).Sub(began), step)
		if pause <= 0 {
			return true
		}
		select {
		case <-ctx.Done():
			return false
		case <-w.opts.Vouched:
			return true
		case <-time.After(pause):
		}
		if w.opts.Deaf != nil && w.opts.Deaf() {
			pause = 0
		}
		lost += time.Since(began) - pause // any more than the pause was a freeze
	}
}

// end is when every instance has had a heartbeat refused and has registered, and the stragglers have stopped coming.
// The count starts at the first contact, since a new container can take a while to get its traffic.
func (w *WarmUp) end() time.Time {
	w.heard.Lock()
	defer w.heard.Unlock()
	length := w.opts.Limit
	if !w.heard.reached.IsZero() {
		interval := min(w.heard.interval, w.opts.Limit)
		round := max(w.heard.reached.Sub(w.started)+interval, w.heard.lastArrival.Sub(w.started))
		length = min(length, round+interval/6)
	}
	return w.started.Add(length)
}

func (w *WarmUp) noteRestored(entries []*registry.Entry) {
	for _, entry := range entries {
		w.noteInterval(entry)
	}
}

func (w *WarmUp) noteInterval(entry *registry.Entry) {
	w.heard.interval = max(w.heard.interval, registry.TimingOf(entry.Instance).Interval)
}

func (w *WarmUp) noteArrival(event registry.Event) {
	if event.Before != nil || event.After == nil {
		return
	}
	w.heard.Lock()
	defer w.heard.Unlock()
	w.heard.lastArrival = event.At
	if w.heard.reached.IsZero() {
		w.heard.reached = event.At
	}
	w.noteInterval(event.After)
}

func (w *WarmUp) noteSign(sign string) {
	w.heard.Lock()
	registered := !w.heard.lastArrival.IsZero()
	w.heard.Unlock()
	if IsProof(sign) || !registered {
		w.hold(sign)
	}
}

func (w *WarmUp) hold(because string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.over || w.release != nil {
		return
	}
	w.release = w.gate.Hold(fmt.Sprintf("warming up for at most %v while instances register again: %s", w.opts.Limit, because))
	w.opts.Trusted(false)
	w.opts.Log.Warn("warming up: taking writes, and withholding reads and xDS while instances register again; --warm-up=0 turns this off",
		zap.String("because", because), zap.Duration("at_most", w.opts.Limit))
}

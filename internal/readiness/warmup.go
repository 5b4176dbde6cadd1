package readiness

import (
	"cmp"
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// DefaultLimit is the longest warm-up: three of Eureka's heartbeat intervals.
const DefaultLimit = 90 * time.Second

// warmUpStep is the longest that Run sleeps, and so the most frozen or unreachable time that can be miscounted.
const warmUpStep = time.Second

// warmUpTimer times how long a running fleet needs to register again. Its durations leave out the paused time.
type warmUpTimer struct {
	started time.Time
	paused  time.Duration
	// interval is the longest heartbeat interval that an instance has declared.
	interval time.Duration
	// arrivals counts new instances, which came between first and last.
	arrivals    int
	first, last time.Duration
}

func (w *warmUpTimer) elapsed() time.Duration { return time.Since(w.started) - w.paused }

// length lets every instance have a heartbeat refused and register, and the stragglers stop coming.
// The count starts at the first registration, since a new container can take a while to get its traffic, and
// clients back off from a server that was down.
func (w *warmUpTimer) length(limit time.Duration) time.Duration {
	if w.arrivals == 0 {
		return limit
	}
	interval := min(max(w.interval, limit/3), limit)
	return min(limit, max(w.first+interval, w.last)+interval/6)
}

// Run times the warm-up. If ctx ends first the gate stays as it is.
func (g *Gate) Run(ctx context.Context) {
	for {
		g.mu.Lock()
		left, over := g.timer.length(g.WarmUp)-g.timer.elapsed(), g.confirmed()
		g.mu.Unlock()
		if over || left <= 0 {
			g.update(func() { g.synced = true })
			return
		}
		began, step := time.Now(), min(left, warmUpStep)
		if !wait.For(ctx, step) {
			return
		}
		if !g.canHear() {
			step = 0
		}
		g.mu.Lock()
		g.timer.paused += time.Since(began) - step // any more than the step was a freeze
		g.mu.Unlock()
	}
}

// NoteInstance tells the warm-up of an instance that has arrived, or else was loaded from storage.
// It may be called under the registry's lock.
func (g *Gate) NoteInstance(heartbeatInterval time.Duration, arrived bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	w := &g.timer
	w.interval = max(w.interval, heartbeatInterval)
	if arrived && !g.confirmed() {
		w.last = w.elapsed()
		if w.arrivals++; w.arrivals == 1 {
			w.first = w.last
		}
	}
}

// Evidence suggests that clients used an earlier process, whose state this one lacks.
type Evidence struct {
	What string
	// Conclusive evidence counts throughout the warm-up's time. Any other counts only until the first registration,
	// after which it is more likely an evicted instance or someone trying the API.
	Conclusive bool
}

// ReportStateLoss starts a warm-up on a Provisional node. It may close the gate, so call it before Ready or Wait.
func (g *Gate) ReportStateLoss(evidence Evidence) {
	g.mu.Lock()
	counts := !g.confirmed() && g.evidence == "" && (evidence.Conclusive || g.timer.arrivals == 0)
	g.mu.Unlock()
	if counts {
		g.update(func() { g.evidence = evidence.What })
	}
}

// ReportResumedProxy is ReportStateLoss for a proxy that holds versions which this process did not send it.
func (g *Gate) ReportResumedProxy() {
	g.ReportStateLoss(Evidence{What: "a proxy reconnected with versions from an earlier run", Conclusive: true})
}

func (g *Gate) logWarmUp(doubtBefore, doubt string) {
	log := cmp.Or(g.Log, zap.NewNop())
	if doubtBefore == "" && doubt != "" {
		log.Warn("warming up: taking writes, and withholding reads and xDS while instances register again; --warm-up=0 turns this off",
			zap.String("because", doubt), zap.Duration("at_most", g.WarmUp))
	} else if doubtBefore != "" && doubt == "" {
		log.Info("warm-up is over", zap.Duration("took", time.Since(g.timer.started).Round(time.Millisecond)))
	}
}

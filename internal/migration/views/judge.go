package views

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

const (
	judgeInterval = 2 * time.Second
	// A move is undone when, within judgedPeriod, sidecars fail at least minFailures calls and one in failingOneIn.
	judgedPeriod = time.Minute
	minFailures  = 5
	failingOneIn = 100
)

// Judge watches the moves that have been made. It undoes one whose calls the sidecars themselves fail, and notes the
// callers whose sidecar has gone.
type Judge struct {
	manager *Manager
	totals  func(ctx context.Context, service string) (traffic.Totals, error)
	// readings are those of the last judgedPeriod, oldest first.
	readings map[snapshot.ViewPort][]reading
	// lackingSince is when each caller was first found with no sidecar.
	lackingSince map[viewCaller]time.Time
	stranded     atomic.Pointer[[]string]
}

type reading struct {
	at     time.Time
	totals traffic.Totals
	// calls are those since the reading before.
	calls traffic.Counts
}

type viewCaller struct {
	view    string
	address netip.Addr
}

// NewJudge returns a Judge that reads the calls to a service with totals.
func NewJudge(m *Manager, totals func(ctx context.Context, service string) (traffic.Totals, error)) *Judge {
	j := &Judge{manager: m, totals: totals}
	j.stranded.Store(new([]string))
	return j
}

// Run judges until ctx is done.
func (j *Judge) Run(ctx context.Context) {
	for wait.For(ctx, judgeInterval) {
		p := j.manager.published.Load()
		made := slices.DeleteFunc(slices.Clone(p.moves), func(v move) bool { return v.phase != advertised })
		j.judgeCalls(ctx, made)
		j.findStranded(ctx, p, made)
	}
}

func (j *Judge) judgeCalls(ctx context.Context, made []move) {
	m, readings := j.manager, map[snapshot.ViewPort][]reading{}
	totalsOf := j.readTotals(ctx, made)
	for _, v := range made {
		totals, read := totalsOf[v.Service]
		if !read {
			continue
		}
		latest, recent := reading{at: time.Now(), totals: totals}, j.readings[v.ViewPort]
		if last := len(recent) - 1; last >= 0 {
			latest.calls, recent[last].totals = totals.Since(recent[last].totals).ByViewPort[v.Port], traffic.Totals{}
		}
		recent = slices.DeleteFunc(append(recent, latest), func(r reading) bool { return time.Since(r.at) > judgedPeriod })
		reason := reasonToUndo(recent)
		if reason == "" {
			readings[v.ViewPort] = recent
		} else if report, found := m.opts.Mesh.Explain(v.Service); found && report.Policy.IsStrict() {
			continue // callers may not reach it without their sidecars
		} else if err := m.setUndone(ctx, v.ViewPort, reason); err != nil {
			m.opts.Log.Warn("cannot store that a move is undone", zap.String("service", v.Service), zap.Error(err))
		}
	}
	j.readings = readings
}

func (j *Judge) readTotals(ctx context.Context, made []move) map[string]traffic.Totals {
	var services []string
	for _, v := range made {
		services = append(services, v.Service)
	}
	slices.Sort(services)
	read, err := traffic.ReadEach(ctx, j.totals, slices.Compact(services))
	if err != nil && ctx.Err() == nil {
		j.manager.opts.Log.Warn("cannot read the calls that a move is judged by", zap.Error(err))
	}
	return read
}

// reasonToUndo needs failures in two readings, so that one burst is not enough. It leaves out calls past the
// policy's limits, which an operator has asked sidecars to refuse.
func reasonToUndo(readings []reading) string {
	var sum traffic.Counts
	failing := 0
	for _, r := range readings {
		sum.Add(r.calls)
		if r.calls.Failed.ByProxy() > r.calls.Failed[traffic.Overloaded] {
			failing++
		}
	}
	failed := sum.Failed.ByProxy() - sum.Failed[traffic.Overloaded]
	if failing < 2 || failed < minFailures || failed*failingOneIn < sum.Calls() {
		return ""
	}
	return fmt.Sprintf("sidecars themselves failed %s within a minute: %s", words.Share(int(failed), int(sum.Calls()), "call"), traffic.ProtocolError)
}

// findStranded counts a caller only once it has fetched again with no sidecar, since one that has stopped together
// with its sidecar is still listed for a while.
func (j *Judge) findStranded(ctx context.Context, p *published, made []move) {
	var names, stranded []string
	for _, v := range made {
		if p.views[v.View].config.RequiresSidecars() && !slices.Contains(names, v.View) {
			names = append(names, v.View)
		}
	}
	var c survey
	if len(names) > 0 {
		if c = j.manager.survey(ctx); len(c.unanswered) > 0 {
			names = nil // the sidecars may be connected to the node that is missing
		}
	}
	lackingSince := map[viewCaller]time.Time{}
	for _, name := range names {
		var addresses []string
		for _, caller := range c.callers(name) {
			if caller.Sidecar {
				continue
			}
			key := viewCaller{name, caller.Address}
			since, known := j.lackingSince[key]
			if !known {
				since = c.askedAt
			} else if caller.Ago.Duration() < c.askedAt.Sub(since) {
				addresses = append(addresses, caller.Address.String())
			}
			lackingSince[key] = since
		}
		if len(addresses) > 0 {
			stranded = append(stranded, fmt.Sprintf("view %s sends calls to a sidecar, and none is connected from %s: %s",
				name, words.Plural(len(addresses), "caller"), words.Examples(addresses)))
		}
	}
	j.lackingSince = lackingSince
	j.stranded.Store(&stranded)
}

// Stranded describes the callers whose sidecar has gone, a sentence for each view.
func (j *Judge) Stranded() []string { return *j.stranded.Load() }

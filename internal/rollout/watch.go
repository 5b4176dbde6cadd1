package rollout

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

const (
	// maxAbsence is how long a version may have no instance before it counts as gone.
	maxAbsence = 30 * time.Second
	// maxWarmUp is how long a new version's first calls may be slow, as a JVM's are. It is at most a fifth of a step.
	maxWarmUp = time.Minute
	// peakMemory covers a deploy that stops instances before it starts their replacements.
	peakMemory = 2 * time.Minute
)

// watch is what this node has seen of one service. None of it is stored: after a restart, a step gathers its
// evidence again.
type watch struct {
	policy *policy.Rollout
	// began is when this node first had the policy and a whole registry.
	began time.Time
	// seen is when each version last had an instance.
	seen map[string]time.Time
	// peak is the stable version's largest recent capacity.
	peak   uint64
	peakAt time.Time

	trial trial
	// refused is why the last round's decision does not apply.
	refused error
	// decoded spares each round and each status from parsing every record again.
	decoded struct {
		version registry.Version
		record  record
		err     error
	}
}

// trial is the evidence on one round.
type trial struct {
	round   uint64
	version string
	step    int
	judge   judge
	outage  outage
	// totals is the last reading, and firstCall is when the new version was first seen to be called.
	totals    traffic.Totals
	firstCall time.Time
}

// trialOf returns the evidence on the record's step, whichever node began it.
func (w *watch) trialOf(r record) *trial {
	t := &w.trial
	if t.round != r.Round || t.version != r.Version {
		*t = trial{round: r.Round, version: r.Version, step: r.Step}
	} else if t.step != r.Step {
		t.step = r.Step
		t.judge.nextStep()
	}
	return t
}

// observe takes in the calls since the last reading.
func (w *watch) observe(r record, totals traffic.Totals, now time.Time) {
	t := w.trialOf(r)
	var calls sides
	for version, counts := range totals.Since(t.totals).ByVersion {
		counts.FailedAttempts[traffic.NoEndpoint] = 0 // no instance was tried
		if version == r.Version {
			calls.new.Add(counts)
		} else if slices.Contains(r.Stable, version) {
			calls.old.Add(counts)
		}
	}
	if t.totals = totals; t.firstCall.IsZero() && calls.new.Attempts() > 0 {
		t.firstCall = now
	}
	t.judge.observe(calls, !t.firstCall.IsZero() && now.Sub(t.firstCall) >= w.warmUp())
	t.outage.observe(calls, w.policy.Percent(r.Step), now)
}

func (w *watch) warmUp() time.Duration { return min(*w.policy.StepTime/5, maxWarmUp) }

// next is the record as it should be now.
func (w *watch) next(r record, fleet catalog.Fleet, now time.Time) record {
	if r = r.withArrivals(fleet, now); r.Stable == nil || len(fleet.Versions) > maxVersions {
		return r
	}
	w.note(r, fleet, now)
	absence := min(*w.policy.StepTime, maxAbsence)
	if r.State == InProgress {
		r = w.conclude(r, absence, now)
	} else if i := slices.IndexFunc(fleet.Versions, func(v catalog.VersionCount) bool { return v.Weight > 0 && slices.Contains(r.Retired, v.Version) }); i >= 0 &&
		w.gone(absence, now, r.Stable...) {
		// A deploy has gone back to an earlier version.
		back := fleet.Versions[i].Version
		r = record{Round: r.Round + 1, State: Steady, Since: now, Stable: []string{back}, Retired: without(r.Retired, back), RolledBack: r.RolledBack}
	}
	r.Retired = slices.DeleteFunc(slices.Clone(r.Retired), func(version string) bool { return w.gone(absence, now, version) })

	mixed := slices.ContainsFunc(fleet.Versions, func(v catalog.VersionCount) bool { return !slices.Contains(r.Stable, v.Version) })
	if !mixed && r.State != InProgress {
		r.Capacity = 0
	} else if r.Capacity == 0 {
		r.Capacity = w.peak
	}
	return r
}

func (w *watch) note(r record, fleet catalog.Fleet, now time.Time) {
	named := slices.Concat(r.Stable, r.Retired, []string{r.Version})
	maps.DeleteFunc(w.seen, func(version string, _ time.Time) bool { return !slices.Contains(named, version) })
	for _, version := range named {
		if w.seen[version].IsZero() {
			w.seen[version] = now
		}
	}
	var stable uint64
	for _, v := range fleet.Versions {
		if w.seen[v.Version] = now; slices.Contains(r.Stable, v.Version) {
			stable += v.Weight
		}
	}
	if stable >= w.peak || now.Sub(w.peakAt) > peakMemory {
		w.peak, w.peakAt = stable, now
	}
}

// gone reports whether none of the versions has had an instance for a time.
func (w *watch) gone(period time.Duration, now time.Time, versions ...string) bool {
	return !slices.ContainsFunc(versions, func(version string) bool { return now.Sub(w.seen[version]) < period })
}

// conclude moves a trial on, if the evidence or the instances call for it.
func (w *watch) conclude(r record, absence time.Duration, now time.Time) record {
	t := w.trialOf(r)
	j := &t.judge
	ended := r
	ended.Evidence = j.evidence()
	switch finding := j.finding(); {
	case finding == failsMore:
		return ended.rollBack(now, j.describeFailures(r))
	case finding == slower:
		return ended.rollBack(now, j.describeLatency(r))
	case w.gone(max(*w.policy.StepTime, maxAbsence), now, r.Version):
		ended = ended.rollBack(now, fmt.Sprintf("Every instance of %s has gone.", Name(r.Version)))
		ended.RolledBack = r.RolledBack // nothing speaks against it, so it is tried again if it returns
		return ended
	case w.gone(absence, now, r.Version):
		return r
	case w.gone(absence, now, r.Stable...) && r.Step > 1 && finding != undecided:
		return ended.accept(Promoted, now, fmt.Sprintf("%s had passed %s when the last instance of %s went.",
			Name(r.Version), words.Share(r.Step-1, len(w.policy.Steps), "step"), names(r.From)))
	case w.gone(absence, now, r.Stable...):
		return ended.accept(Unjudged, now, fmt.Sprintf("%s gets every call, since no instance of %s is left. They went before the comparison was done.",
			Name(r.Version), names(r.From)))
	case t.outage.isConclusive(max(w.warmUp(), maxAbsence), now):
		return ended.rollBack(now, t.outage.describe(r))
	case finding != passed || t.outage.isSuspicious() || now.Sub(r.Since) < *w.policy.StepTime:
		return r
	case r.Step >= len(w.policy.Steps):
		return ended.accept(Promoted, now, "It passed every step. In the last, "+j.describeFailures(r))
	default:
		r.Step, r.Since = r.Step+1, now
		return r
	}
}

package registry

import (
	"context"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

const (
	// reviewBatch bounds how long a mass eviction keeps heartbeats waiting for the lock.
	reviewBatch = 256
	// silenceRest is how many times as long Run rests as it has spent on a mass silence. Followers have more to do for
	// each lease than it has, and other changes would wait behind their backlog.
	silenceRest = 4
	// gatherTime is the least sleep after a lease has fallen silent or expired. A lone one goes on time, and the
	// thousands of an outage reach proxies in batches, where each would otherwise be a push of its own.
	gatherTime = 25 * time.Millisecond
	// vetoRecheck is how soon Options.MayExpire is asked again.
	vetoRecheck = 250 * time.Millisecond
)

// Run expires leases until ctx is done.
func (r *Registry) Run(ctx context.Context) {
	for wait.For(ctx, r.reviewDue()) {
	}
}

// reviewDue looks at the leases that are due, and returns how long to sleep.
func (r *Registry) reviewDue() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	now := r.clock.now()
	r.forgetDue()
	r.reviewAbsences()
	r.guard.refresh(now, len(r.leases))
	fallen := r.guard.fallen.len()
	var leastSleep time.Duration
	for range reviewBatch {
		if r.opts.NoLeases || len(r.queue) == 0 {
			return pulse
		}
		l := r.queue[0]
		if left := l.due - now; left > 0 {
			return min(max(left, leastSleep), pulse)
		}
		if now >= l.silentAt() {
			leastSleep = gatherTime
		}
		r.review(l, now)
	}
	eachTook, newlySilent := (r.clock.now()-now)/reviewBatch, max(r.guard.fallen.len()-fallen, 0)
	return min(eachTook*time.Duration(silenceRest*newlySilent), pulse)
}

// review moves a lease along: renewing, silent, perhaps held, evicted.
func (r *Registry) review(l *lease, now time.Duration) {
	if now < l.silentAt() {
		r.queue.reschedule(l, l.silentAt())
		return
	}
	if !l.entry.Silent {
		r.guard.fell(l, now)
		r.setSilent(l, true)
	}
	if deadline := r.sweptAt(l.deadline()); now < deadline {
		r.queue.reschedule(l, deadline)
	} else if until := r.guard.holdUntil(l, now, len(r.leases)); now < until {
		r.queue.reschedule(l, min(until, now+l.timing.silentAfter()))
	} else if !r.expire(l, now, Origin{Source: FromLease}) {
		r.queue.reschedule(l, now+vetoRecheck)
	}
}

// expire evicts a lease unless Options.MayExpire objects.
func (r *Registry) expire(l *lease, now time.Duration, origin Origin) bool {
	if r.opts.MayExpire != nil && !r.opts.MayExpire(l.entry, now-l.renewed) {
		return false
	}
	r.lapse(l, origin)
	return true
}

// Lapse ends a lease early, on another node's word that nobody is hearing it. Like any expiry it changes no record,
// and the next heartbeat undoes it. A lease that self-preservation holds is left alone.
func (r *Registry) Lapse(key Key, origin Origin) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.leases[key]; l != nil && l.hold == nil {
		r.clock.now()
		r.lapse(l, origin)
	}
}

func (r *Registry) lapse(l *lease, origin Origin) {
	r.endLease(l, true)
	record := l.record.Expand()
	known := r.rememberEnded(record, r.stateOf(l).Ago)
	r.publish(Event{Kind: Expired, Origin: origin, State: State{record, known}, Before: l.entry})
}

// sweptAt is when a deadline takes effect.
func (r *Registry) sweptAt(deadline time.Duration) time.Duration {
	sweep := r.opts.SweepInterval
	if sweep <= 0 {
		return deadline
	}
	return (deadline + sweep - 1).Truncate(sweep)
}

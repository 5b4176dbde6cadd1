package registry

import (
	"cmp"
	"container/heap"
	"context"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// Eureka's timings, for an instance that declares none.
const (
	DefaultRenewalInterval = 30 * time.Second
	DefaultLeaseDuration   = 90 * time.Second
)

// maxFragileApps bounds the memory spent on warning once per app.
const maxFragileApps = 10_000

// Timing is a lease's heartbeat interval and how long it lasts without one.
type Timing struct{ Interval, Duration time.Duration }

// TimingOf fills in defaults. Eureka doubles every duration by accident, and some fleets declare one no longer
// than their interval, so a lease that declares both lasts at least two intervals.
func TimingOf(instance *Instance) Timing {
	timing := Timing{
		Interval: cmp.Or(instance.RenewalInterval, DefaultRenewalInterval),
		Duration: cmp.Or(instance.LeaseDuration, DefaultLeaseDuration),
	}
	if instance.RenewalInterval > 0 && instance.LeaseDuration > 0 {
		timing.Duration = max(timing.Duration, 2*timing.Interval)
	}
	return timing
}

func (t Timing) silentAfter() time.Duration {
	return min(max(t.Interval+t.Interval/2, t.Duration/2), t.Duration)
}

// lease is a live instance's mutable state. Its times are the registry clock's.
type lease struct {
	record Record
	entry  *Entry
	timing Timing

	renewed   time.Duration
	renewedAt *atomic.Int64 // renewed as a time of day, shared with each Entry
	frozen    time.Duration // the clock's, as of the renewal
	hold      *hold

	// due is when Run next looks at the lease. Heartbeats leave it alone, so they cost no heap operation.
	due   time.Duration
	index int32

	siblings int32 // its service's UP instances, as of the renewal
	beating  bool  // it has sent a heartbeat, which some clients never do
}

func (l *lease) silentAt() time.Duration { return l.renewed + l.timing.silentAfter() }
func (l *lease) deadline() time.Duration { return l.renewed + l.timing.Duration }

// Renew records a heartbeat. It returns nil if there is no such lease.
func (r *Registry) Renew(key Key, origin Origin) *Entry {
	r.mu.Lock()
	l := r.leases[key]
	if l == nil {
		r.mu.Unlock()
		return nil
	}
	r.heardOf(l, r.clock.now())
	record, changed := r.answerChallenge(l, origin)
	entry := l.entry
	for _, observe := range r.observers {
		(*observe)(entry, origin)
	}
	r.mu.Unlock()
	if changed {
		_ = r.commit(context.Background(), record, origin) // if it is lost, a later heartbeat answers again
	}
	return entry
}

// RenewedElsewhere records a heartbeat that another node took a given time ago. Observers are not told.
// It reports whether there is such a lease.
func (r *Registry) RenewedElsewhere(key Key, ago time.Duration) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.leases[key]
	if l != nil {
		r.heardOf(l, r.clock.now()-ago)
	}
	return l != nil
}

func (r *Registry) heardOf(l *lease, at time.Duration) {
	if at < l.renewed {
		return
	}
	r.renew(l, at)
	r.guard.markBeating(l)
	r.guard.contact(at)
}

func (r *Registry) renew(l *lease, at time.Duration) {
	l.renewed, l.frozen = at, r.clock.frozen
	r.guard.renewed(l)
	l.renewedAt.Store(r.clock.wall(at).UnixNano())
	if l.entry.Silent && l.silentAt() > r.clock.elapsed {
		r.guard.forget(l.record.Key)
		r.guard.resumed = max(r.guard.resumed, at)
		r.setSilent(l, false)
	}
	if l.hold != nil && l.deadline() > r.clock.elapsed {
		r.guard.release(l)
	}
	if l.silentAt() < l.due {
		r.queue.reschedule(l, l.silentAt())
	}
}

func (r *Registry) setSilent(l *lease, silent bool) {
	before, after := l.entry, *l.entry
	after.Silent = silent
	r.guard.count(l, -1)
	l.entry = &after
	r.guard.count(l, +1)
	kind := Resumed
	if silent {
		kind = FellSilent
	}
	r.publish(Event{Kind: kind, Origin: Origin{Source: FromLease}, Record: l.record, Before: before, After: l.entry})
}

// keepLease gives a live record its lease, which l is unless it is nil.
func (r *Registry) keepLease(l *lease, record Record, registered bool, now time.Duration) *Entry {
	entry := record.Entry(r.opts.Naming)
	if l == nil {
		l = &lease{due: now, renewedAt: new(atomic.Int64)}
		r.leases[record.Key] = l
		r.tombstones.remove(record.Key)
		heap.Push(&r.queue, l)
	} else {
		r.guard.count(l, -1)
		entry.Silent = l.entry.Silent && !registered
	}
	entry.renewedAt = l.renewedAt
	l.record, l.entry = record, entry
	r.guard.count(l, +1)
	if registered {
		l.timing = TimingOf(entry.Instance)
		r.guard.forget(record.Key)
		r.renew(l, now)
		r.warnIfFragile(entry.App, l.timing)
	}
	return entry
}

func (r *Registry) endLease(l *lease, expired bool) {
	r.guard.ended(l, expired, len(r.leases))
	heap.Remove(&r.queue, int(l.index))
	delete(r.leases, l.record.Key)
	delete(r.challenged, l.record.Key)
}

func (r *Registry) warnIfFragile(app string, timing Timing) {
	if r.opts.NoLeases || timing.Duration/3 >= timing.Interval || r.fragileApps[app] || len(r.fragileApps) >= maxFragileApps {
		return
	}
	r.fragileApps[app] = true
	r.opts.Log.Warn("lease is shorter than three heartbeat intervals, so one lost heartbeat can end it",
		zap.String("app", app), zap.Duration("interval", timing.Interval), zap.Duration("duration", timing.Duration))
}

// LeaseState is a lease at one moment.
type LeaseState struct {
	Timing
	RenewedAgo time.Duration
	// Frozen is the time since the renewal that RenewedAgo leaves out, because this process was frozen.
	Frozen time.Duration
	// Deadline is when the lease runs out if no heartbeat comes. It is zero in a registry without leases.
	Deadline time.Time
	// Hold is set while self-preservation keeps the lease past its deadline.
	Hold *Hold
}

// Lease describes a live instance's lease.
func (r *Registry) Lease(key Key) (LeaseState, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.leases[key]
	if l == nil {
		return LeaseState{}, false
	}
	state := LeaseState{Timing: l.timing, RenewedAgo: r.clock.now() - l.renewed}
	state.Frozen = r.clock.frozen - l.frozen
	if !r.opts.NoLeases {
		state.Deadline = r.clock.wall(r.sweptAt(l.deadline()))
	}
	if l.hold != nil {
		state.Hold = new(r.describeHold(l))
	}
	return state, true
}

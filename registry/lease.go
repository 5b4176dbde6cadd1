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
	record CompactRecord
	entry  *Entry
	timing Timing

	renewed   time.Duration
	renewedAt *atomic.Int64 // renewed as a time of day, shared with each Entry
	// heard is the clock's uptime when a node last heard the instance. Unlike renewed, it gets no allowance for
	// the time in which this node was frozen or stopped.
	heard time.Duration
	hold  *hold

	// due is when Run next looks at the lease. Heartbeats leave it alone, so they cost no heap operation.
	due   time.Duration
	index int32

	siblings int32 // its service's UP instances, as of the renewal
	beating  bool  // it has sent a heartbeat, which some clients never do
	assumed  bool  // see Liveness
}

func (l *lease) silentAt() time.Duration { return l.renewed + l.timing.silentAfter() }
func (l *lease) deadline() time.Duration { return l.renewed + l.timing.Duration }

// Renew records a heartbeat. It returns nil if there is no such lease.
func (r *Registry) Renew(key Key, origin Origin) *Entry {
	r.mu.Lock()
	l := r.leases[key]
	if l == nil && r.opts.Shared {
		l = r.revive(key, 0, origin)
	}
	if l == nil {
		r.mu.Unlock()
		return nil
	}
	r.hear(l, Liveness{})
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

func (r *Registry) renew(l *lease, at time.Duration) {
	l.renewed, l.assumed = at, false
	r.guard.renewed(l)
	l.renewedAt.Store(r.clock.wall(at).UnixNano())
	if l.entry.InDoubt() && l.silentAt() > r.clock.elapsed {
		r.guard.fallen.forget(l.record.Key)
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
	after.Silent, after.WasSilent = silent, false
	r.guard.count(l, -1)
	l.entry = &after
	r.guard.count(l, +1)
	kind := Resumed
	if silent {
		kind = FellSilent
	}
	r.publish(Event{Kind: kind, Origin: Origin{Source: FromLease}, State: State{Record: l.record.Expand()}, Before: before, After: l.entry})
}

// startLease gives a registered record a lease.
func (r *Registry) startLease(record Record, news Liveness, origin Origin) *Entry {
	now, ago := r.clock.now(), max(news.Ago, 0)
	l := &lease{record: record.Compact(), timing: TimingOf(record.Registration.Instance), due: now, heard: r.clock.uptime() - ago}
	l.entry, l.renewedAt = record.Entry(r.opts.Naming), new(atomic.Int64)
	l.entry.renewedAt = l.renewedAt
	r.ended.remove(record.Key)
	r.leases[record.Key] = l
	heap.Push(&r.queue, l)
	r.guard.count(l, +1)
	r.guard.fallen.forget(record.Key)
	if news.Assumed {
		ago = 0
	}
	r.renew(l, now-ago)
	l.assumed, l.entry.WasSilent = news.Assumed, news.WasSilent
	if origin.Source == FromStore {
		r.guard.restored(l)
	}
	r.warnIfFragile(record.App, l.timing)
	return l.entry
}

// updateLease gives a live lease a changed record. A new registration renews it as of when that was heard.
func (r *Registry) updateLease(l *lease, record Record, news Liveness) *Entry {
	registered := record.Registration.Version != l.record.Registration.Version
	entry, at := record.Entry(r.opts.Naming), r.clock.now()-max(news.Ago, 0)
	renews := registered && at >= l.renewed
	entry.Silent, entry.WasSilent, entry.renewedAt = l.entry.Silent && !renews, l.entry.WasSilent && !renews, l.renewedAt
	r.guard.count(l, -1)
	l.record, l.entry, l.timing = record.Compact(), entry, TimingOf(entry.Instance)
	r.guard.count(l, +1)
	if renews {
		r.guard.fallen.forget(record.Key)
		l.heard = max(l.heard, r.clock.uptime()-max(news.Ago, 0))
		r.renew(l, at)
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
	if !r.opts.NoLeases {
		state.Deadline = r.clock.wall(r.sweptAt(l.deadline()))
	}
	if l.hold != nil {
		state.Hold = new(r.describeHold(l))
	}
	return state, true
}

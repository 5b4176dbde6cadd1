package registry

import (
	"container/heap"
	"slices"
	"time"
)

const (
	// OverrideLife is how long an override lasts after its instance was last heard.
	OverrideLife = 24 * time.Hour
	// maxBriefRecords bounds the ended leases that have had no override, under a flood of cancels.
	maxBriefRecords = 100_000
	// leastMemory keeps a lease that has just ended for longer than deltas list it, however long it was held.
	leastMemory = 5 * time.Minute
)

// endedLeases keeps the records of lapsed and cancelled leases. A lapsed one is kept whole, since another node may
// be hearing the instance. Of a cancelled one the versions are kept, so that a late message cannot bring it back.
//
// Each is a lease with no entry, which is due when it is to be forgotten, by the clock's uptime.
type endedLeases struct {
	byKey map[Key]*lease
	// Records that have had an override queue apart, so that no flood of others can push them out.
	brief, overridden leaseQueue
	capacity          *capacity
}

func (e *endedLeases) queueOf(l *lease) *leaseQueue {
	if l.record.Expand().Override.Version.IsZero() {
		return &e.brief
	}
	return &e.overridden
}

func (e *endedLeases) add(l *lease) {
	e.byKey[l.record.Key] = l
	e.capacity.countLapsed(l.record.Expand(), +1)
	heap.Push(e.queueOf(l), l)
}

func (e *endedLeases) remove(key Key) {
	if l := e.byKey[key]; l != nil {
		delete(e.byKey, key)
		e.capacity.countLapsed(l.record.Expand(), -1)
		heap.Remove(e.queueOf(l), int(l.index))
	}
}

// life is how long a record with no lease is kept, from when its instance was last heard or cancelled. The end of an
// override is kept as long as the override would have been, or a node that missed it could bring the override back.
func (r Record) life(tombstoneTTL time.Duration) time.Duration {
	life := tombstoneTTL
	if r.Registered() {
		life += TimingOf(r.Registration.Instance).Duration
	}
	if !r.Override.Version.IsZero() {
		life = max(life, OverrideLife)
	}
	return life
}

// remember keeps a record that has no lease, unless it is new to this node and too old to matter:
// it then returns Unheard.
func (r *Registry) remember(record Record, ago time.Duration) Liveness {
	r.clock.now()
	now := r.clock.uptime()
	l := &lease{record: record.Compact(), heard: now - max(ago, 0)}
	if !record.Registered() {
		l.record.Registration = Registration{Version: record.Registration.Version}
	}
	before := r.ended.byKey[record.Key]
	if before != nil {
		l.heard, l.due = max(l.heard, before.heard), before.due
	}
	if l.due = max(l.due, l.heard+record.life(r.opts.TombstoneTTL)); before == nil && l.due <= now {
		return Unheard
	}
	r.ended.remove(record.Key)
	r.ended.add(l)
	return r.stateOf(l).Liveness
}

// rememberEnded keeps the record of a lease that has just ended here.
func (r *Registry) rememberEnded(record Record, ago time.Duration) Liveness {
	r.ended.remove(record.Key)
	r.ended.add(&lease{record: record.Compact(), heard: neverHeard, due: r.clock.uptime() + min(leastMemory, r.opts.TombstoneTTL)})
	return r.remember(record, ago)
}

// forgetDue drops the records that have had their time, and those past the limits that would go first.
func (r *Registry) forgetDue() {
	forget := func(queue *leaseQueue, limit int) {
		for len(*queue) > 0 && ((*queue)[0].due <= r.clock.uptime() || len(*queue) > limit) {
			key := (*queue)[0].record.Key
			r.ended.remove(key)
			for _, forgotten := range r.forgetters {
				(*forgotten)(key)
			}
		}
	}
	forget(&r.ended.brief, min(maxBriefRecords, r.opts.MaxInstances))
	forget(&r.ended.overridden, r.opts.MaxInstances)
}

// ObserveForgetting calls forgotten when an ended lease's record is dropped, under the same rules as Follow.
func (r *Registry) ObserveForgetting(forgotten func(Key)) (stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return subscribe(r, &r.forgetters, &forgotten)
}

// LapsedOverride is an override whose instance has no lease. It applies again if the instance returns by Until.
type LapsedOverride struct {
	Key      Key
	Override Override
	// Instance is the last registration, or nil if the override was set after a cancel.
	Instance       *Instance
	HeardAt, Until time.Time
}

// LapsedOverrides lists them by key.
func (r *Registry) LapsedOverrides() (list []LapsedOverride) {
	r.mu.Lock()
	for _, l := range r.ended.overridden {
		if l.record.Expand().Override.Status != "" && r.imports[l.record.Key] == nil {
			list = append(list, r.describeOverride(l))
		}
	}
	r.mu.Unlock()
	slices.SortFunc(list, func(a, b LapsedOverride) int { return a.Key.Compare(b.Key) })
	return list
}

// LapsedOverride returns an instance's override, if it has one and no lease.
func (r *Registry) LapsedOverride(key Key) (LapsedOverride, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.ended.byKey[key]; l != nil && l.record.Expand().Override.Status != "" {
		return r.describeOverride(l), true
	}
	return LapsedOverride{}, false
}

func (r *Registry) describeOverride(l *lease) LapsedOverride {
	return LapsedOverride{
		Key: l.record.Key, Override: l.record.Expand().Override, Instance: l.record.Registration.Instance,
		HeardAt: r.clock.wall(l.heard - r.clock.frozen), Until: r.clock.wall(l.due - r.clock.frozen),
	}
}

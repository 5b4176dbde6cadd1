package registry

import (
	"maps"
	"time"
)

// Apply merges a record that was written elsewhere, with no commit. A registration new to this node gets a full lease.
func (r *Registry) Apply(record Record, origin Origin) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.apply(record, origin)
}

// Adopt is Apply for a record whose lease another node last saw renewed a given time ago.
// A lease that has run out is not started here. One that has not withdraws this node's own expiry of it,
// which only showed that its heartbeats were going elsewhere.
func (r *Registry) Adopt(record Record, renewedAgo time.Duration, origin Origin) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before := r.leases[record.Key]
	if before == nil && record.Live() {
		if renewedAgo >= TimingOf(record.Registration.Instance).Duration {
			return
		}
		if tombstone := r.tombstones.aging.get(record.Key); tombstone != nil &&
			!tombstone.Registration.Version.After(record.Registration.Version) {
			tombstone.Expired = record.Expired
		}
	}
	r.apply(record, origin)
	if l := r.leases[record.Key]; l != nil && record.Live() {
		if renewed := r.clock.now() - renewedAgo; before == nil {
			r.renew(l, renewed)
		} else {
			r.heardOf(l, renewed)
		}
	}
}

// apply is the one place where records change. It returns the merged record.
func (r *Registry) apply(change Record, origin Origin) Record {
	l, current := r.leases[change.Key], r.recordLocked(change.Key)
	merged := Merge(current, change)
	if merged.Same(current) && merged.Live() == current.Live() {
		return current
	}
	now := r.clock.now()
	event := Event{Kind: kindOf(current, merged), Origin: origin, Record: merged}
	if l != nil {
		event.Before = l.entry
	}
	if merged.Live() {
		event.After = r.keepLease(l, merged, event.Kind == Registered, now)
		if l == nil && origin.Source == FromStore {
			r.guard.restored(r.leases[merged.Key])
		}
	} else {
		if l != nil {
			r.endLease(l, event.Kind == Expired)
		}
		r.tombstones.add(merged, now)
	}
	r.publish(event)
	return merged
}

// kindOf names the most significant difference; one merge can bring several.
func kindOf(before, after Record) EventKind {
	switch {
	case !after.Live() && after.Expired.After(after.Cancelled):
		return Expired
	case !after.Live():
		return Cancelled
	case !before.Live() || before.Registration.Version != after.Registration.Version:
		return Registered
	case before.Override != after.Override && after.Override.Status != "":
		return Overridden
	case before.Override != after.Override:
		return OverrideRemoved
	case !maps.Equal(before.Edits, after.Edits):
		return MetadataEdited
	default:
		return Reconciled
	}
}

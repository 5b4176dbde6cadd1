package registry

import (
	"fmt"
	"maps"
	"time"
)

// Apply merges a record that was written elsewhere, with no commit. A registration new to this node gets a full lease.
func (r *Registry) Apply(record Record, origin Origin) {
	r.mu.Lock()
	defer r.mu.Unlock()
	news := Liveness{}
	if record.Registered() && !record.Registration.Version.After(r.recordLocked(record.Key).Registration.Version) {
		news = Unheard
	}
	r.apply(State{record, news}, origin)
}

// Adopt merges what another node or a store knows of an instance, with no commit: the records by version, and the
// times at which it was last heard by taking the later. It fails with ErrFull rather than take a registration past the limits.
func (r *Registry) Adopt(theirs State, origin Origin) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, err := r.adopt(theirs, origin)
	return err
}

func (r *Registry) adopt(theirs State, origin Origin) (Record, error) {
	if theirs.Latest().At().After(time.Now().Add(maxClockLead)) {
		return Record{}, fmt.Errorf("it is dated %s, over a century from now", theirs.Latest().At().UTC().Format(time.DateOnly))
	}
	l, current := r.leases[theirs.Key], r.recordLocked(theirs.Key)
	merged := Merge(current, theirs.Record)
	if merged.Registered() && theirs.Registered() && origin.Source != FromStore &&
		(l == nil && r.startsLease(merged, theirs.Liveness) || l != nil && merged.Registration.Version != current.Registration.Version) {
		if err := r.admit(merged.Registration.Instance, merged.Registration.From); err != nil {
			// An operator's writes take no room to speak of, and must not wait for it.
			if theirs.Registration, theirs.Edits = (Registration{}), nil; l != nil {
				r.apply(theirs, origin)
			}
			return Record{}, err
		}
	} else if l == nil && origin.Source != FromStore {
		if err := r.admitLapsed(current, merged); err != nil {
			return Record{}, err
		}
	}
	return r.apply(theirs, origin), nil
}

// apply is the one place where records change and leases start. It returns the merged record.
func (r *Registry) apply(change State, origin Origin) Record {
	l, current := r.leases[change.Key], r.recordLocked(change.Key)
	merged, news := Merge(current, change.Record), change.Liveness
	if merged.Registered() && !change.Registered() {
		news = Unheard // an operator's write, or an earlier lease's cancel, says nothing of this one
	}
	event := Event{Kind: kindOf(current, merged), Origin: origin, State: State{Record: merged}}
	same := merged.Same(current)
	switch {
	case l != nil && same:
		r.hear(l, news)
		return current
	case l != nil && merged.Registered():
		if event.Kind != Registered {
			r.hear(l, news)
		}
		event.Before = l.entry
		event.After = r.updateLease(l, merged, news)
	case l != nil:
		event.Before = l.entry
		r.endLease(l, false)
		event.Liveness = r.rememberEnded(merged, min(news.Ago, r.opts.TombstoneTTL))
	case merged.Registered() && r.startsLease(merged, news):
		event.Kind, event.After = Registered, r.startLease(merged, news, origin)
	case same:
		if merged.Registered() {
			r.remember(merged, news.Ago)
		}
		return current
	default:
		if origin.Source == FromStore && merged.Override.Version.IsZero() {
			// However long the stop was, clients have yet to see that it ended.
			event.Liveness = r.rememberEnded(merged, news.Ago)
		} else if event.Liveness = r.remember(merged, news.Ago); event.Liveness == Unheard {
			return merged
		}
		if event.Kind == Registered {
			event.Kind = Expired
		}
	}
	r.publish(event)
	return merged
}

// kindOf names the most significant difference; one merge can bring several.
func kindOf(before, after Record) EventKind {
	switch {
	case !after.Registered() && before.Cancelled != after.Cancelled:
		return Cancelled
	case after.Registered() && (!before.Registered() || before.Registration.Version != after.Registration.Version):
		return Registered
	case before.Override.Version != after.Override.Version && after.Override.Status != "":
		return Overridden
	case before.Override.Version != after.Override.Version && after.OverrideWritten():
		return OverrideRemoved
	case before.Override.Status != after.Override.Status:
		return OverrideRemoved // by an earlier lease's cancel
	case !maps.Equal(before.Edits, after.Edits):
		return MetadataEdited
	default:
		return Reconciled
	}
}

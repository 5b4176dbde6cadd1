package registry

import (
	"context"
	"fmt"
	"time"
)

// Register starts or restarts a lease, and takes ownership of the instance. If the stored registration has a
// later LastDirty it is kept, and only its lease is renewed. A non-empty override, which a record copied from
// another server may carry, is taken if this lease has had none.
func (r *Registry) Register(ctx context.Context, instance *Instance, override Status, origin Origin) error {
	r.mu.Lock()
	record, err := r.register(instance, override, origin)
	r.mu.Unlock()
	if err != nil {
		return err
	}
	_ = r.commit(ctx, record, origin) // a client whose registration is lost gets a 404 and sends it again
	return nil
}

func (r *Registry) register(instance *Instance, override Status, origin Origin) (Record, error) {
	l, now := r.leases[instance.Key], r.clock.now()
	if err := r.admit(instance, origin.Addr); err != nil {
		return Record{}, err
	}
	r.guard.contact(now)
	if l != nil && supersedes(l.entry.Instance, instance) {
		r.renew(l, now)
		return l.record, nil
	}
	change := r.registration(instance, origin)
	if override != "" && (l == nil || l.record.Override.Version.IsZero()) {
		change.Override = Override{Version: change.Registration.Version, Status: override}
	}
	return r.apply(change, origin), nil
}

// supersedes is false for a masked record, whatever its timestamp, once the client says what its own status is.
func supersedes(stored, sent *Instance) bool {
	return stored.LastDirty > sent.LastDirty && (!stored.StatusMasked || sent.StatusMasked)
}

func (r *Registry) registration(instance *Instance, origin Origin) Record {
	current := r.recordLocked(instance.Key)
	change := Record{Key: instance.Key, Registration: Registration{Instance: instance, From: origin.Addr}}
	if l := r.leases[instance.Key]; l != nil && !l.entry.UpAt.IsZero() {
		change.Registration.UpAt = l.entry.UpAt.UnixNano()
	}
	if !current.Live() && !current.Ended().IsZero() && !current.Override.Version.IsZero() {
		// An override that raced the end of the last lease must not pass to this one.
		change.Expired = r.nextVersion(current)
	}
	change.Registration.Version = r.nextVersion(current)
	return change
}

// Replace makes an instance and its override exactly what another registry says, with no commit.
func (r *Registry) Replace(instance *Instance, override Status, origin Origin) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change := r.registration(instance, origin)
	change.Override = Override{Version: change.Registration.Version, Status: override}
	r.apply(change, origin)
}

// Cancel ends a lease, and its override with it.
func (r *Registry) Cancel(ctx context.Context, key Key, origin Origin) error {
	var result error
	r.mu.Lock()
	if r.leases[key] == nil {
		result = ErrNotFound
		if !r.opts.Shared {
			r.mu.Unlock()
			return result
		}
	}
	record := r.apply(Record{Key: key, Cancelled: r.nextVersion(r.recordLocked(key))}, origin)
	r.mu.Unlock()
	_ = r.commit(ctx, record, origin) // a lease whose cancel is lost expires
	return result
}

// SetOverride sets an operator's status, which lasts until it is removed or the lease ends.
func (r *Registry) SetOverride(ctx context.Context, key Key, status Status, origin Origin) error {
	return r.amend(ctx, key, origin, func(change *Record, version Version) {
		change.Override = Override{Version: version, Status: status}
	})
}

// RemoveOverride shows the instance's own status again.
func (r *Registry) RemoveOverride(ctx context.Context, key Key, origin Origin) error {
	return r.SetOverride(ctx, key, "", origin)
}

// EditMetadata sets metadata keys until the instance next registers.
func (r *Registry) EditMetadata(ctx context.Context, key Key, values map[string]string, origin Origin) error {
	if err := r.admitEdit(key, values); err != nil {
		return err
	}
	return r.amend(ctx, key, origin, func(change *Record, version Version) {
		change.Edits = make(map[string]Edit, len(values))
		for name, value := range values {
			change.Edits[name] = Edit{Version: version, Value: value}
		}
	})
}

// amend commits a change before applying it, because nobody would send it again if it were lost.
func (r *Registry) amend(ctx context.Context, key Key, origin Origin, fill func(*Record, Version)) error {
	r.mu.Lock()
	l := r.leases[key]
	if l == nil {
		r.mu.Unlock()
		return ErrNotFound
	}
	change := Record{Key: key}
	fill(&change, r.nextVersion(l.record))
	whole := Merge(l.record, change)
	r.mu.Unlock()

	// A caller that hangs up must not leave the change stored but not applied.
	if err := r.commit(context.WithoutCancel(ctx), whole, origin); err != nil {
		return fmt.Errorf("%w: %w", ErrNotCommitted, err)
	}
	r.Apply(change, origin)
	return nil
}

func (r *Registry) commit(ctx context.Context, record Record, origin Origin) error {
	if r.opts.Committer == nil {
		return nil
	}
	return r.opts.Committer.Commit(ctx, record, origin)
}

// nextVersion follows everything known about the instance, even if this node's clock is behind another's.
func (r *Registry) nextVersion(current Record) Version {
	r.lastVersion = max(time.Now().UnixNano(), r.lastVersion+1, current.Latest().Time+1)
	return Version{Time: r.lastVersion, Node: r.node}
}

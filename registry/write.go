package registry

import (
	"context"
	"errors"
	"fmt"
)

// Register starts or restarts a lease, and takes ownership of the instance. If the stored registration has a
// later LastDirty it is kept, and only its lease is renewed. A non-empty override, which a record copied from
// another server may carry, is taken if the instance has had none.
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
	if r.opts.Label != nil {
		instance.Metadata = r.opts.Label(instance)
	}
	if err := r.admit(instance, origin.Addr); err != nil {
		return Record{}, err
	}
	r.guard.contact(now)
	if l != nil && supersedes(l.entry.Instance, instance) {
		l.heard = r.clock.uptime()
		r.renew(l, now)
		return l.record.Expand(), nil
	}
	if l != nil && l.entry.LastDirty == instance.LastDirty && l.entry.Instance.Status != instance.Status && origin.Source.Local() {
		instance.StatusTied = true
	}
	change := r.registration(instance, origin)
	if override != "" && !r.recordLocked(instance.Key).OverrideWritten() {
		change.Override = Override{Version: change.Registration.Version, Status: override, By: origin}
	}
	return r.apply(State{Record: change}, origin), nil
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
	change.Registration.Version = r.nextVersion(current)
	return change
}

// Replace makes an instance and its override exactly what another registry says, with no commit.
func (r *Registry) Replace(instance *Instance, override Status, origin Origin) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change := r.registration(instance, origin)
	if r.recordLocked(instance.Key).Override.Status != override {
		change.Override = Override{Version: change.Registration.Version, Status: override, By: origin}
	}
	r.apply(State{Record: change}, origin)
}

// Restore merges a state from a backup as Adopt does, and commits it. It reports whether the record changed.
func (r *Registry) Restore(ctx context.Context, saved State, origin Origin) (changed bool, err error) {
	saved.Assumed = false // only a lease that would still be running starts
	r.mu.Lock()
	before := r.recordLocked(saved.Key)
	if before.Latest().IsZero() && !saved.Lapsed && saved.Registered() && saved.Override.Status != "" && saved.Overdue() {
		// The instance may have been heard until the registry was lost, so the backup's age must not end its override.
		saved.Liveness = Liveness{Ago: TimingOf(saved.Registration.Instance).Duration, Lapsed: true}
	}
	_, err = r.adopt(saved, origin)
	after := r.recordLocked(saved.Key)
	r.mu.Unlock()
	if err != nil || after.Latest().IsZero() {
		return false, err
	}
	// An unchanged record is committed too, since an earlier restore may have applied it and failed to store it.
	return !after.Same(before), r.commit(ctx, after, origin)
}

// Cancel ends an instance's lease and its override. It returns ErrNotFound if it has neither.
func (r *Registry) Cancel(ctx context.Context, key Key, origin Origin) error {
	var result error
	r.mu.Lock()
	if origin.Source.Local() && r.onlyImported(key) {
		r.mu.Unlock()
		return ErrImported
	}
	if !r.amendable(key) {
		result = ErrNotFound
		if !r.opts.Shared {
			r.mu.Unlock()
			return result
		}
	}
	record := r.apply(State{Record: Record{Key: key, Cancelled: r.nextVersion(r.recordLocked(key))}}, origin)
	r.mu.Unlock()
	_ = r.commit(ctx, record, origin) // a lease whose cancel is lost expires
	return result
}

// amendable reports whether an instance has a lease, or an override that has outlasted one.
func (r *Registry) amendable(key Key) bool {
	return r.leases[key] != nil || r.recordLocked(key).Override.Status != ""
}

// SetOverride sets an operator's status, which lasts until it is removed, the instance is cancelled, or
// OverrideLife has passed since the instance was last heard. Its twins get it too, since either may outlast the other.
func (r *Registry) SetOverride(ctx context.Context, key Key, status Status, origin Origin) error {
	r.mu.Lock()
	twins := r.twinsUnder(key)
	r.mu.Unlock()
	override := func(change *Record, version Version) {
		change.Override = Override{Version: version, Status: status, By: origin}
	}
	if err := r.amend(ctx, key, origin, override); err != nil {
		return err
	}
	for _, twin := range twins {
		if err := r.amend(ctx, twin, origin, override); err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
	}
	return nil
}

// CopyOverride is SetOverride for a change that another server has acknowledged already, so it waits for no commit.
func (r *Registry) CopyOverride(key Key, status Status, origin Origin) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.amendable(key) {
		return ErrNotFound
	}
	if current := r.recordLocked(key); current.Override.Status != status {
		r.apply(State{Record: Record{Key: key, Override: Override{r.nextVersion(current), status, origin}}}, origin)
	}
	return nil
}

// RemoveOverride shows the instance's own status again.
func (r *Registry) RemoveOverride(ctx context.Context, key Key, origin Origin) error {
	return r.SetOverride(ctx, key, "", origin)
}

// EditMetadata sets metadata keys until the instance next registers.
func (r *Registry) EditMetadata(ctx context.Context, key Key, values map[string]string, origin Origin) error {
	if r.Registered(key) == nil && r.Get(key) != nil {
		return ErrImported
	}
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
	if !r.amendable(key) && r.imports[key] == nil {
		r.mu.Unlock()
		return ErrNotFound
	}
	current, change := r.recordLocked(key), Record{Key: key}
	fill(&change, r.nextVersion(current))
	whole := Merge(current, change)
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

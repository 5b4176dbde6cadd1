package registry

import (
	"cmp"
	"maps"
	"time"
)

// Registration is the part of a Record that the client writes.
type Registration struct {
	Version Version `json:"version"`
	// Instance may be nil once the instance has been cancelled.
	Instance *Instance `json:"instance,omitempty"`
	// From is the IP address that registered it, if known.
	From string `json:"from,omitempty"`
	// UpAt is when this lease was first UP, in epoch nanoseconds.
	UpAt int64 `json:"upAt,omitempty"`
}

// Override is an operator's status. An empty Status with a Version is a removal.
type Override struct {
	Version Version `json:"version"`
	Status  Status  `json:"status,omitempty"`
	// By is who wrote it, as the node that took the write saw them.
	By Origin `json:"by,omitzero"`
}

// Edit is an operator's value for one metadata key. The next registration erases it, as in Eureka.
type Edit struct {
	Version Version `json:"version"`
	Value   string  `json:"value"`
}

// Record is what clients and operators have written about an instance; whether it is alive is a Liveness.
// Its parts are versioned apart, so a Record that holds only some of them is a change. Its JSON form is stored,
// so a field's tag may not change.
type Record struct {
	Key
	Registration Registration    `json:"registration,omitzero"`
	Override     Override        `json:"override,omitzero"`
	Edits        map[string]Edit `json:"edits,omitempty"`
	Sharing      Sharing         `json:"sharing,omitzero"`
	// Cancelled ends the registration, the override and the edits that came before it.
	Cancelled Version `json:"cancelled,omitzero"`
}

// Registered reports whether the record holds a registration that has not been cancelled.
func (r Record) Registered() bool {
	return r.Registration.Instance != nil && r.Registration.Version.After(r.Cancelled)
}

// OverrideWritten reports whether an override has been set or removed since the last cancel.
func (r Record) OverrideWritten() bool { return r.Override.Version.After(r.Cancelled) }

// Latest is the newest version in the record.
func (r Record) Latest() Version {
	latest := later(later(r.Registration.Version, r.Override.Version), later(r.Sharing.Version, r.Cancelled))
	for _, edit := range r.Edits {
		latest = later(latest, edit.Version)
	}
	return latest
}

// Same reports whether two records of one instance hold the same writes.
func (r Record) Same(other Record) bool {
	return r.Registration.Version == other.Registration.Version && r.Override.Version == other.Override.Version &&
		r.Cancelled == other.Cancelled && maps.Equal(r.Edits, other.Edits) &&
		r.Sharing.Version == other.Sharing.Version
}

// Merge joins two records of one instance, and modifies neither. Every write goes through it.
// Order, grouping and repetition make no difference, so nodes that have seen the same writes agree.
func Merge(a, b Record) Record {
	merged := Record{
		Key:          cmp.Or(a.Key, b.Key),
		Registration: a.Registration,
		Override:     a.Override,
		Sharing:      a.Sharing,
		Cancelled:    later(a.Cancelled, b.Cancelled),
	}
	if ours, theirs := a.Registration, b.Registration; theirs.Version.After(ours.Version) ||
		theirs.Version == ours.Version && ours.Instance == nil {
		merged.Registration = theirs
	}
	if b.Sharing.Version.After(a.Sharing.Version) {
		merged.Sharing = b.Sharing
	}
	if ours, theirs := a.Override, b.Override; theirs.Version.After(ours.Version) ||
		theirs.Version == ours.Version && ours.By == (Origin{}) {
		merged.Override = b.Override
	}
	if !merged.Override.Version.IsZero() && !merged.OverrideWritten() {
		merged.Override = Override{Version: merged.Cancelled} // the cancel is its removal
	}
	erased := later(merged.Registration.Version, merged.Cancelled)
	for _, edits := range []map[string]Edit{a.Edits, b.Edits} {
		for name, edit := range edits {
			if edit.Version.After(later(erased, merged.Edits[name].Version)) {
				if merged.Edits == nil {
					merged.Edits = map[string]Edit{}
				}
				merged.Edits[name] = edit
			}
		}
	}
	return merged
}

// Entry shows the record as readers see it, or is nil if the record holds no instance.
func (r Record) Entry(naming Naming) *Entry {
	instance := r.Registration.Instance
	if instance == nil {
		return nil
	}
	entry := &Entry{
		Instance:       instance,
		Status:         shownStatus(instance.Status, r.Override.Status),
		Override:       r.Override.Status,
		Metadata:       instance.Metadata,
		Services:       naming.Services(instance),
		Registrant:     r.Registration.From,
		SharesPortWith: r.Sharing.Apps,
		RegisteredAt:   r.Registration.Version.At(),
		UpdatedAt:      r.Latest().At(),
	}
	if r.Override.Status != "" {
		entry.Overridden = new(r.Override)
	}
	switch {
	case r.Registration.UpAt != 0:
		entry.UpAt = time.Unix(0, r.Registration.UpAt)
	case instance.Status == Up:
		entry.UpAt = entry.RegisteredAt
	case entry.Status == Up:
		entry.UpAt = later(r.Registration.Version, r.Override.Version).At()
	}
	if len(r.Edits) > 0 {
		edited := make(map[string]string, len(r.Edits))
		for name, edit := range r.Edits {
			edited[name] = edit.Value
		}
		entry.Metadata = instance.Metadata.With(edited)
	}
	return entry
}

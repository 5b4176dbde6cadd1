package registry

import (
	"cmp"
	"maps"
	"time"
)

// Version orders the writes to one instance, on every node alike. The zero Version is before all others.
type Version struct {
	// Time is in epoch nanoseconds, raised where needed to follow the versions that the writer had seen.
	Time int64 `json:"time"`
	// Node breaks ties.
	Node string `json:"node,omitempty"`
}

// After reports whether v supersedes other.
func (v Version) After(other Version) bool {
	return cmp.Or(cmp.Compare(v.Time, other.Time), cmp.Compare(v.Node, other.Node)) > 0
}

// IsZero reports whether nothing has been written.
func (v Version) IsZero() bool { return v == Version{} }

// At is roughly when the write was made.
func (v Version) At() time.Time { return time.Unix(0, v.Time) }

func later(a, b Version) Version {
	if b.After(a) {
		return b
	}
	return a
}

// Registration is the part of a Record that the client writes.
type Registration struct {
	Version Version `json:"version"`
	// Instance may be nil once the lease has ended.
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
}

// Edit is an operator's value for one metadata key. The next registration erases it, as in Eureka.
type Edit struct {
	Version Version `json:"version"`
	Value   string  `json:"value"`
}

// Record is all that is stored or replicated about an instance. Its parts are versioned apart, so a Record
// that holds only some of them is a change. Its JSON form is stored, so a field's tag may not change.
type Record struct {
	Key
	Registration Registration    `json:"registration,omitzero"`
	Override     Override        `json:"override,omitzero"`
	Edits        map[string]Edit `json:"edits,omitempty"`
	Sharing      Sharing         `json:"sharing,omitzero"`
	// Cancelled and Expired are tombstones. They differ in that an expiry is one node's opinion: see Adopt.
	Cancelled Version `json:"cancelled,omitzero"`
	Expired   Version `json:"expired,omitzero"`
}

// Ended is the latest tombstone.
func (r Record) Ended() Version { return later(r.Cancelled, r.Expired) }

// Live reports whether the record holds a registration that nothing has ended.
func (r Record) Live() bool {
	return r.Registration.Instance != nil && r.Registration.Version.After(r.Ended())
}

// Latest is the newest version in the record.
func (r Record) Latest() Version {
	latest := later(later(r.Registration.Version, r.Override.Version), later(r.Sharing.Version, r.Ended()))
	for _, edit := range r.Edits {
		latest = later(latest, edit.Version)
	}
	return latest
}

// Same reports whether two records of one instance hold the same writes.
func (r Record) Same(other Record) bool {
	return r.Registration.Version == other.Registration.Version && r.Override == other.Override &&
		r.Cancelled == other.Cancelled && r.Expired == other.Expired && maps.Equal(r.Edits, other.Edits) &&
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
		Expired:      later(a.Expired, b.Expired),
	}
	if ours, theirs := a.Registration, b.Registration; theirs.Version.After(ours.Version) ||
		theirs.Version == ours.Version && ours.Instance == nil {
		merged.Registration = theirs
	}
	if b.Sharing.Version.After(a.Sharing.Version) {
		merged.Sharing = b.Sharing
	}
	if b.Override.Version.After(a.Override.Version) {
		merged.Override = b.Override
	}
	if !merged.Override.Version.After(merged.Ended()) {
		merged.Override = Override{}
	}
	erased := later(merged.Registration.Version, merged.Ended())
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

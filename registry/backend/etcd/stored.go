package etcd

import (
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// stored is an instance's value in etcd.
type stored struct {
	Record registry.Record `json:"record"`
	// Lapsed is an expiry, kept beside the record because merging it would erase the override.
	// A node that has been hearing the instance can then withdraw it, and nothing is lost.
	Lapsed registry.Version `json:"lapsed,omitzero"`
	// At is when the value was written.
	At time.Time `json:"at"`
}

// effective is the record that registries hold.
func (s stored) effective() registry.Record {
	return registry.Merge(s.Record, registry.Record{Expired: s.Lapsed})
}

func (s stored) live() bool { return s.Record.Live() && s.Lapsed.IsZero() }

func (s stored) same(other stored) bool {
	return s.Record.Same(other.Record) && s.Lapsed == other.Lapsed && s.live() == other.live()
}

func expired(record registry.Record) bool {
	return !record.Live() && record.Expired.After(record.Cancelled)
}

// join returns what etcd should hold, given a node's own record.
// hearing says that the instance has itself called that node within its lease duration.
func (s stored) join(ours registry.Record, hearing bool) stored {
	if expired(ours) {
		// The first expiry stands, and none touches a registration that its author had not seen.
		if s.live() && !s.Record.Registration.Version.After(ours.Registration.Version) {
			s.Lapsed = ours.Expired
		}
		return s
	}
	if hearing && ours.Live() && beganBefore(ours.Registration, s.Lapsed) {
		s.Lapsed = registry.Version{}
	}
	return s.merge(ours)
}

// merge makes a lapse final once a cancel or a new lease has followed it.
func (s stored) merge(change registry.Record) stored {
	s.Record = registry.Merge(s.Record, change)
	if !s.Record.Live() || s.Record.Registration.Version.After(s.Lapsed) {
		s.Record, s.Lapsed = s.effective(), registry.Version{}
	}
	return s
}

// beganBefore reports whether a registration belongs to a lease that was already running at a version.
func beganBefore(registration registry.Registration, version registry.Version) bool {
	return version.After(registration.Version) || registration.UpAt != 0 && registration.UpAt < version.Time
}

package etcd

import (
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// notePrecision keeps nodes from rewriting a note over the small differences in when they heard one heartbeat.
const notePrecision = time.Minute

// stored is an instance's value in etcd.
type stored struct {
	Record registry.Record
	// Lapsed is a note beside the record, for nodes that were not listening: the lease ran out at this time, by the
	// latest heartbeat that any writer knew of. It ends nothing on a node that has heard the instance since, and
	// that node removes it.
	Lapsed time.Time
	// At is when the value was written, by the cluster's clock.
	At time.Time
}

func (s stored) live() bool { return s.Record.Registered() && s.Lapsed.IsZero() }

func (s stored) same(other stored) bool {
	return s.Record.Same(other.Record) && s.Lapsed.Equal(other.Lapsed)
}

// ended is the Liveness of a value that is not live.
func (s stored) ended(now time.Time) registry.Liveness {
	ago := max(now.Sub(s.At), 0)
	if s.Record.Registered() {
		ago = max(ago, now.Sub(s.Lapsed)) + registry.TimingOf(s.Record.Registration.Instance).Duration
	}
	return registry.Liveness{Ago: ago, Lapsed: true}
}

// join returns what etcd should hold, given what one node knows.
// hearing says that the instance has itself called that node within its lease duration.
func (s stored) join(ours registry.State, hearing bool, now time.Time) stored {
	s = s.merge(ours.Record)
	switch {
	case hearing:
		s.Lapsed = time.Time{}
	case ours.Lapsed && ours.Registered() && s.Record.Registered() && s.Record.Registration.Version == ours.Registration.Version:
		deadline := now.Add(registry.TimingOf(ours.Registration.Instance).Duration - ours.Ago)
		if s.Lapsed.IsZero() || deadline.Sub(s.Lapsed) > notePrecision {
			s.Lapsed = deadline
		}
	}
	return s
}

// merge drops the note once a cancel or a new registration has followed it.
func (s stored) merge(change registry.Record) stored {
	before := s.Record.Registration.Version
	if s.Record = registry.Merge(s.Record, change); !s.Record.Registered() || s.Record.Registration.Version != before {
		s.Lapsed = time.Time{}
	}
	return s
}

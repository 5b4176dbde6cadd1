package registry

import (
	"cmp"
	"fmt"
	"time"
)

// maxClockLead keeps versions far from overflow. No clock that is merely wrong is this far ahead.
const maxClockLead = 100 * 365 * 24 * time.Hour

// Version orders the writes to one instance, on every node alike. The zero Version is before all others.
type Version struct {
	// Time is in epoch nanoseconds, raised where needed to follow the instance's earlier versions.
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

// nextVersion follows everything known about one instance. A record that is dated ahead affects no other.
func (r *Registry) nextVersion(current Record) Version {
	now := r.Now().UnixNano()
	// Two readings of a coarse clock can be equal. One that is far behind the last has been corrected.
	if now <= r.lastVersion && r.lastVersion-now < int64(time.Second) {
		now = r.lastVersion + 1
	}
	r.lastVersion = now
	if latest := current.Latest().Time; latest >= now {
		// Writes that follow the same version tie, and the real time then orders them.
		return Version{Time: latest + 1, Node: fmt.Sprintf("%016x-%s", now, r.node)}
	}
	return Version{Time: now, Node: r.node}
}

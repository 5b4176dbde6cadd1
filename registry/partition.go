package registry

import "time"

const (
	// firstPartitionNotice is a little under the time for which deltas list a change.
	firstPartitionNotice = 150 * time.Second
	// lastPartitionNotice is when a member that is still out of touch is taken to be gone.
	lastPartitionNotice = 24 * time.Hour
)

// absence is a member that this node is out of touch with. Its times are the clock's uptime.
type absence struct{ since, nextNotice time.Duration }

// SetInTouch records whether this node and a member can hear each other's writes.
func (r *Registry) SetInTouch(member string, inTouch bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	away, known := r.absences[member]
	switch now := r.clock.uptime(); {
	case !inTouch && !known:
		r.absences[member] = absence{now, now + firstPartitionNotice}
	case inTouch && known:
		delete(r.absences, member)
		if now-away.since >= firstPartitionNotice {
			r.noticePartition()
		}
	}
}

// ObservePartitions calls notice when a member has been out of touch for so long that its clients may have missed
// changes which have left this node's deltas: after a few minutes, then at doubling intervals, and on its return.
// notice gets every live entry, under the same rules as Follow.
func (r *Registry) ObservePartitions(notice func([]*Entry)) (stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return subscribe(r, &r.partitionObservers, &notice)
}

func (r *Registry) reviewAbsences() {
	now, due := r.clock.uptime(), false
	for member, away := range r.absences {
		if now-away.since > lastPartitionNotice {
			delete(r.absences, member)
		} else if now >= away.nextNotice {
			due, r.absences[member] = true, absence{away.since, now + (now - away.since)}
		}
	}
	if due {
		r.noticePartition()
	}
}

func (r *Registry) noticePartition() {
	entries := r.entriesLocked()
	for _, notice := range r.partitionObservers {
		(*notice)(entries)
	}
}

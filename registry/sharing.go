package registry

import (
	"maps"
	"slices"
)

// MaxSharingApps bounds a record. The apps that were added first give way.
const MaxSharingApps = 16

// Sharing lists the apps that have registered an instance's address and port while it went on renewing.
// It is stored, because after a restart nothing else tells two apps in one process from a reused address.
type Sharing struct {
	Version Version  `json:"version"`
	Apps    []string `json:"apps,omitempty"`
}

// Challenge implements workload.Source: the lease's next heartbeat proves that it shares its port with the rival.
func (r *Registry) Challenge(key, rival Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.leases[key] != nil {
		r.challenged[key] = including(r.challenged[key], rival)
	}
}

// Challenged lists the leases that get no traffic until their next heartbeat, in no order.
func (r *Registry) Challenged() []Key {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.challenged))
}

// answerChallenge follows a heartbeat. It returns the record to commit, if there was a challenge.
func (r *Registry) answerChallenge(l *lease, origin Origin) (record Record, changed bool) {
	rivals := r.challenged[l.record.Key]
	if rivals == nil {
		return Record{}, false
	}
	delete(r.challenged, l.record.Key)
	current := l.record.Expand()
	sharing := Sharing{Version: r.nextVersion(current), Apps: current.Sharing.Apps}
	for _, rival := range rivals {
		sharing.Apps = including(sharing.Apps, rival.App)
	}
	return r.apply(State{Record: Record{Key: l.record.Key, Sharing: sharing}}, origin), true
}

// including adds an item to a copy of a list.
func including[T comparable](list []T, item T) []T {
	if slices.Contains(list, item) {
		return list
	}
	return append(slices.Clip(list[max(0, len(list)-MaxSharingApps+1):]), item)
}

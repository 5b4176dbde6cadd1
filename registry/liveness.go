package registry

import (
	"math"
	"time"
)

// Liveness is what one node knows of when an instance was last heard, by any node. It is no part of the Record:
// nodes pass it beside one and keep the later time, and each decides for itself whether the lease has run out.
// The zero value is a heartbeat just now.
type Liveness struct {
	// Ago is the time since the latest heartbeat or registration. For a cancelled instance it counts from the cancel.
	Ago time.Duration `json:"ago"`
	// Assumed marks a lease that came from a store or a list and has not been heard since. It gets a full duration
	// in case it is alive. Ago is then only a lower bound, and renews no lease.
	Assumed bool `json:"assumed,omitempty"`
	// WasSilent is a store's note that an assumed lease was in doubt.
	WasSilent bool `json:"-"`
	// Lapsed says that the node holds no lease for the instance.
	Lapsed bool `json:"lapsed,omitempty"`
}

// Unheard is the Liveness of an instance that a node knows nothing of.
var Unheard = Liveness{Ago: 100 * 365 * 24 * time.Hour, Lapsed: true}

// State is all that a node knows of an instance.
type State struct {
	Record   `json:"record"`
	Liveness `json:"liveness"`
}

// Overdue reports whether a registered instance has gone unheard for its lease's duration.
func (s State) Overdue() bool { return s.Ago >= TimingOf(s.Registration.Instance).Duration }

// State returns what is known of an instance, live or not. If nothing is, the record has only its Key.
func (r *Registry) State(key Key) State {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clock.now()
	if l := r.find(key); l != nil {
		return r.stateOf(l)
	}
	return State{Record{Key: key}, Unheard}
}

// States returns what is known of every instance, live or not, in no order.
func (r *Registry) States() []State {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.clock.now()
	states := make([]State, 0, len(r.leases)+len(r.ended.byKey))
	for _, leases := range []map[Key]*lease{r.leases, r.ended.byKey} {
		for _, l := range leases {
			states = append(states, r.stateOf(l))
		}
	}
	return states
}

func (r *Registry) stateOf(l *lease) State {
	return State{l.record.Expand(), Liveness{Ago: r.clock.uptime() - l.heard, Assumed: l.assumed, Lapsed: l.entry == nil}}
}

// RenewedElsewhere records a heartbeat that another node took a given time ago, which starts a lapsed lease again.
// Observers are not told. It reports whether there is now such a lease.
func (r *Registry) RenewedElsewhere(key Key, ago time.Duration, origin Origin) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if l := r.leases[key]; l != nil {
		r.hear(l, Liveness{Ago: ago})
		return true
	}
	return r.revive(key, ago, origin) != nil
}

// revive starts a lapsed lease again if a heartbeat is recent enough, and returns it.
func (r *Registry) revive(key Key, ago time.Duration, origin Origin) *lease {
	if record := r.recordLocked(key); record.Registered() {
		_, _ = r.adopt(State{record, Liveness{Ago: ago}}, origin) // without room there is no lease, which the caller sees
	}
	return r.leases[key]
}

// startsLease reports whether news of an instance that has no lease here gives it one.
func (r *Registry) startsLease(record Record, news Liveness) bool {
	duration := TimingOf(record.Registration.Instance).Duration
	if r.recordLocked(record.Key).Registration.Version == record.Registration.Version {
		// Every node's deadline falls at about the same moment, and the last must not hand the lease back to the first.
		duration -= min(duration/4, time.Second)
	}
	return !news.Lapsed && (news.Assumed || news.Ago < duration)
}

// hear takes news of a live lease, if it is later than what this node knows.
func (r *Registry) hear(l *lease, news Liveness) {
	if news.Assumed {
		return
	}
	ago := max(news.Ago, 0)
	at := r.clock.now() - ago
	l.heard = max(l.heard, r.clock.uptime()-ago)
	if at >= l.renewed {
		r.renew(l, at)
		r.guard.markBeating(l)
		r.guard.contact(at)
		r.forgetDeparted(l.entry)
	}
}

// neverHeard is earlier than any reading of the clock.
const neverHeard = time.Duration(math.MinInt64 / 2)

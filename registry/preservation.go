package registry

import (
	"slices"
	"time"
)

// Preservation holds the thresholds of self-preservation, which keeps expired leases when evicting would not help.
type Preservation struct {
	Enabled bool
	// The guard is on while at least MinLeases, and more than Share of all, have fallen silent within Window.
	MinLeases int
	Share     float64
	Window    time.Duration
	// ShortHold applies where under half of a service is renewing, LongHold where none of it is.
	ShortHold, LongHold time.Duration
}

// DefaultPreservation is what `rollcall serve` uses.
func DefaultPreservation() Preservation {
	return Preservation{
		Enabled: true, MinLeases: 10, Share: 0.15, Window: 15 * time.Minute,
		ShortHold: 15 * time.Minute, LongHold: 24 * time.Hour,
	}
}

// HoldReason says why an expired lease is kept.
type HoldReason string

// The reasons for a hold.
const (
	CutOff       HoldReason = "cut-off"
	NoneRenewing HoldReason = "none-renewing"
	FewRenewing  HoldReason = "few-renewing"
	Recovering   HoldReason = "recovering"
)

// Explain gives the reason in words.
func (h HoldReason) Explain() string {
	switch h {
	case CutOff:
		return "no heartbeat at all is reaching the registry"
	case NoneRenewing:
		return "no instance of its service is renewing, so there is nowhere better to route"
	case FewRenewing:
		return "under half of its service is renewing, and evicting would overload the rest"
	default:
		return "heartbeats have resumed, and it has one more lease duration to send one"
	}
}

// Hold is an expired lease that self-preservation keeps.
type Hold struct {
	Key    Key
	Reason HoldReason
	Until  time.Time
}

// PreservationState is self-preservation at one moment. Holds can outlast the guard that began them.
type PreservationState struct {
	Enabled, On bool
	// Fallen of Total leases have fallen silent within the window and not come back.
	Fallen, Total int
	// Held is sorted by key.
	Held []Hold
}

// Preservation says what is held and why.
func (r *Registry) Preservation() PreservationState {
	r.mu.Lock()
	g := &r.guard
	state := PreservationState{
		Enabled: g.Enabled, On: g.on(len(r.leases)), Fallen: g.fallen.len(), Total: len(r.leases) + g.evicted,
	}
	for l := range g.held {
		state.Held = append(state.Held, r.describeHold(l))
	}
	r.mu.Unlock()
	slices.SortFunc(state.Held, func(a, b Hold) int { return a.Key.Compare(b.Key) })
	return state
}

func (r *Registry) describeHold(l *lease) Hold {
	return Hold{Key: l.record.Key, Reason: l.hold.reason, Until: r.clock.wall(l.hold.until)}
}

// Release is an operator's word that the silent leases are dead. It evicts those that are held, switches the
// guard off so that the others expire on time, and returns how many it evicted.
func (r *Registry) Release(origin Origin) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	evicted, now := 0, r.clock.now()
	for l := range r.guard.held {
		r.guard.release(l)
		if r.expire(l, now, origin) {
			evicted++
		}
	}
	r.guard.reset()
	return evicted
}

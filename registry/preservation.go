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
	// Under the guard, ShortHold applies where under half of a service is renewing, and LongHold where none of it is.
	// ShortHold also keeps a service's last instances in a smaller outage.
	ShortHold, LongHold time.Duration
	// Refuses, if set, reports whether an instance's port refuses connections. It may take a second or so.
	Refuses func(Key) bool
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
	CutOff        HoldReason = "cut-off"
	NoneRenewing  HoldReason = "none-renewing"
	FewRenewing   HoldReason = "few-renewing"
	LastInstances HoldReason = "last-instances"
	NodeIsolated  HoldReason = "node-isolated"
	Recovering    HoldReason = "recovering"
)

// HoldReasons lists them all.
var HoldReasons = []HoldReason{CutOff, NoneRenewing, FewRenewing, LastInstances, NodeIsolated, Recovering}

// Explain gives the reason in words.
func (h HoldReason) Explain() string {
	switch h {
	case CutOff:
		return "no heartbeat at all is reaching the registry"
	case NoneRenewing:
		return "no instance of its service is renewing, so there is nowhere better to route"
	case FewRenewing:
		return "under half of its service is renewing, and evicting would overload the rest"
	case LastInstances:
		return "it fell silent with others, its service has no instance that is renewing, and its port does not refuse connections"
	case NodeIsolated:
		return "this node cannot hear its cluster, and its service has no instance that is renewing here"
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
		Enabled: g.Enabled, On: g.on(len(r.leases)), Fallen: g.fallen.len(), Total: len(r.leases) + g.fallen.evicted,
	}
	for l := range g.held {
		state.Held = append(state.Held, r.describeHold(l))
	}
	r.mu.Unlock()
	slices.SortFunc(state.Held, func(a, b Hold) int { return a.Key.Compare(b.Key) })
	return state
}

// SetCutOff says whether this node has lost touch with its cluster. Until it is back, a lease may be renewing
// elsewhere, so no service is emptied. It takes no lock.
func (r *Registry) SetCutOff(cutOff bool) { r.guard.isolated.Store(cutOff) }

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

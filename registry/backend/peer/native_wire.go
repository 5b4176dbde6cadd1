package peer

import (
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// The routes between Rollcall nodes. Nodes of different releases meet during an upgrade, so fields may only be added.
const (
	pushRoute    = routePrefix + "rollcall/push"
	compareRoute = routePrefix + "rollcall/compare"
)

// push carries a node's own writes and heartbeats. An empty one asks who is there.
type push struct {
	Offers []offer `json:"offers,omitempty"`
	Beats  []beat  `json:"beats,omitempty"`
}

// pushReply repairs whatever the beats showed to differ.
type pushReply struct {
	Node string `json:"node"`
	// Want lists the instances to send in full.
	Want   []registry.Key `json:"want,omitempty"`
	Offers []offer        `json:"offers,omitempty"`
	// Fresher has the leases that the peer has heard of more lately than the sender.
	Fresher []beat                `json:"fresher,omitempty"`
	Clock   registry.ClockReading `json:"clock,omitzero"`
}

// comparison lists a node's records in some buckets. With no buckets it asks for every bucket's total.
type comparison struct {
	Buckets []uint8   `json:"buckets,omitempty"`
	Have    []summary `json:"have,omitempty"`
}

type comparisonReply struct {
	// Serving says that the peer is serving a registry that holds instances.
	Serving bool     `json:"vouches,omitempty"`
	Totals  []uint64 `json:"totals,omitempty"`
	// Decisions is the sum of the peer's decisions. The first release does not send it.
	Decisions *uint64 `json:"decisions,omitempty"`
	// Offers has each record that differs. One that is only a key says that the peer knows nothing of it.
	Offers []offer `json:"offers,omitempty"`
}

type summary struct {
	registry.Key
	Sum uint64 `json:"sum"`
}

type beat struct {
	summary
	leaseAge
}

// offer is a record for the other node to merge.
type offer struct {
	Record registry.Record `json:"record"`
	leaseAge
}

// leaseAge is a registry.Liveness on the wire.
type leaseAge struct {
	// Age is that of registry.Unheard if the node holds no lease, so that it starts and renews none on a node of
	// any release. LapsedAge then has the real one.
	Age       time.Duration  `json:"age,omitempty"`
	LapsedAge *time.Duration `json:"lapsedAge,omitempty"`
	Assumed   bool           `json:"restored,omitempty"`
}

func ageOf(known registry.Liveness) leaseAge {
	if known.Lapsed {
		return leaseAge{Age: registry.Unheard.Ago, LapsedAge: &known.Ago}
	}
	return leaseAge{Age: known.Ago, Assumed: known.Assumed}
}

func (a leaseAge) liveness(record registry.Record) registry.Liveness {
	if a.LapsedAge != nil {
		return registry.Liveness{Ago: *a.LapsedAge, Lapsed: true}
	}
	return registry.Liveness{Ago: a.Age, Assumed: a.Assumed, Lapsed: a.Age >= registry.Unheard.Ago || !record.Registered()}
}

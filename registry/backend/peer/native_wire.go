package peer

import (
	"errors"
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
	Fresher []beat `json:"fresher,omitempty"`
}

// comparison lists a node's live records in some buckets. With no buckets it asks for every bucket's total.
type comparison struct {
	Buckets []uint8   `json:"buckets,omitempty"`
	Have    []summary `json:"have,omitempty"`
}

type comparisonReply struct {
	// Vouches says that the peer is serving a registry that holds instances.
	Vouches bool     `json:"vouches,omitempty"`
	Totals  []uint64 `json:"totals,omitempty"`
	// Offers has each record that differs. One that is not live says that the peer has no such lease.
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

// maxClockLead is how far ahead of this node's clock a version may be. Later writes would all have to follow it.
const maxClockLead = 24 * time.Hour

func (o offer) check() error {
	instance := o.Record.Registration.Instance
	switch {
	case o.Record.App == "" || o.Record.ID == "" || instance != nil && instance.Key != o.Record.Key:
		return errors.New("it does not name one instance")
	case instance != nil && !isStatus(instance.Status) || o.Record.Override.Status != "" && !isStatus(o.Record.Override.Status):
		return errors.New("it has an unknown status")
	case o.Record.Latest().At().After(time.Now().Add(maxClockLead)):
		return errors.New("it was written over a day from now: check both nodes' clocks")
	default:
		return nil
	}
}

func isStatus(status registry.Status) bool {
	parsed, known := registry.ParseStatus(string(status))
	return known && parsed == status
}

package views

import (
	"net/netip"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/migration/projection"
)

// State is how far a service's move has come.
type State string

// The states. Callers use the sidecar only while a service is Moved.
const (
	Direct  State = "direct"  // the view does not list it
	Waiting State = "waiting" // for sidecars, other nodes or a first instance
	Refused State = "refused"
	Moved   State = "moved"
	Closing State = "closing" // callers may still have the port
	Mixed   State = "mixed"   // nodes disagree
)

// NodeState is what a node tells the others, and what it keeps for its own next run. It holds ages in place of
// times, so clocks need not agree and time spent down does not count. It is stored, so a tag may not change.
type NodeState struct {
	Node    string      `json:"node"`
	Views   []ViewState `json:"views"`
	History History     `json:"history,omitzero"`
	// Connected lists the node's sidecars. It is not stored.
	Connected []Sidecar `json:"connected,omitempty"`
}

// ViewState is one view on one node.
type ViewState struct {
	Name string `json:"name"`
	// Configured is false for a view that stays only for the callers that still use it.
	Configured bool             `json:"configured"`
	Callers    []cluster.Caller `json:"callers,omitempty"`
	// Sidecars are the addresses of the node's sidecars, less those known not to open this view's ports.
	Sidecars []netip.Addr `json:"sidecars,omitempty"`
	Ports    []PortState  `json:"ports,omitempty"`
}

// PortState is one service at one port.
type PortState struct {
	Service string `json:"service"`
	Port    uint16 `json:"port"`
	State   State  `json:"state"`
	Reason  string `json:"reason,omitempty"`
	// Open says that sidecars are offered the port, and Sidecars what they make of it.
	Open     bool         `json:"open"`
	Sidecars cluster.Acks `json:"sidecars"`
	// Use is set once callers have been told of the port.
	Use *Use `json:"use,omitempty"`
}

// Use is what a node needs to take over a port that callers may have.
type Use struct {
	Identity projection.Identity `json:"identity"`
	Linger   time.Duration       `json:"linger"`
	NamedAgo time.Duration       `json:"namedAgo"`
	HeldAgo  time.Duration       `json:"heldAgo"`
}

func (n NodeState) view(name string) ViewState {
	for _, v := range n.Views {
		if v.Name == name {
			return v
		}
	}
	return ViewState{}
}

func (v ViewState) port(service string, port uint16) PortState {
	for _, p := range v.Ports {
		if p.Service == service && p.Port == port {
			return p
		}
	}
	return PortState{}
}

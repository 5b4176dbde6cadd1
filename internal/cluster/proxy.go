package cluster

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/xds"
)

// State is how a proxy stands with its configuration.
type State string

// The states. A disconnected proxy has stopped, or goes on routing by what it last had: a server cannot tell which.
const (
	Rejecting    State = "rejecting"
	Behind       State = "behind"
	Disconnected State = "disconnected"
	InSync       State = "in-sync"
)

// StateOf converts the xDS server's state.
func StateOf(state xds.State) State {
	return [...]State{xds.InSync: InSync, xds.Behind: Behind, xds.Rejecting: Rejecting}[state]
}

// Tally counts proxies by state.
type Tally struct {
	InSync    int `json:"inSync"`
	Behind    int `json:"behind"`
	Rejecting int `json:"rejecting"`
}

// Add counts one proxy, unless it is disconnected.
func (t *Tally) Add(state State) {
	switch state {
	case InSync:
		t.InSync++
	case Behind:
		t.Behind++
	case Rejecting:
		t.Rejecting++
	}
}

// Proxy is an Envoy or a gRPC client.
type Proxy struct {
	ID      string `json:"id"`
	Cluster string `json:"cluster"`
	Address string `json:"address"`
	Client  string `json:"client"`
	Role    string `json:"role"`
	Zone    string `json:"zone,omitempty"`
	// Reports is full or counts, and empty for a proxy that does not report its traffic.
	Reports snapshot.Reporting `json:"reports"`
	// Protocol is sotw or delta.
	Protocol xds.Variant `json:"protocol"`
	// Node is the server that it is connected to, and Since is when it connected.
	Node  string    `json:"node"`
	Since time.Time `json:"since"`
	State State     `json:"state"`
	// Rejection is the proxy's own text. Away is the time since it disconnected.
	Rejection string        `json:"rejection,omitempty"`
	Away      words.Seconds `json:"secondsAway,omitempty"`
	// Dropped is why this node ended its stream, if it did.
	Dropped string `json:"dropped,omitempty"`
	// Awaited is the type of the oldest update that it has not answered, and Late is the time since that was sent.
	Awaited string        `json:"awaited,omitempty"`
	Late    words.Seconds `json:"secondsLate,omitempty"`
	// Reason is Trouble, in a list of proxies.
	Reason string `json:"reason,omitempty"`
	// Sends is set in an answer about one instance.
	Sends Sends `json:"sends,omitempty"`
}

// Sends says whether a proxy sends to an instance, judged by the endpoints that it has acknowledged.
type Sends string

// The answers. Standby means only when the endpoints that it prefers fail.
const (
	No      Sends = "no"
	Maybe   Sends = "unknown"
	Standby Sends = "standby"
	Yes     Sends = "yes"
)

// Trouble says what keeps a proxy from being in sync.
func (p Proxy) Trouble() string {
	switch p.State {
	case Rejecting:
		return fmt.Sprintf("rejected the update: %.1000s", p.Rejection)
	case Behind:
		if p.Awaited == "" {
			return "has not acknowledged the update"
		}
		return fmt.Sprintf("has not acknowledged the %s update sent %s ago", p.Awaited, p.Late)
	case Disconnected:
		return fmt.Sprintf("disconnected %s ago: %s", p.Away, cmp.Or(p.Dropped, "its connection closed"))
	}
	return ""
}

// Describe converts what this node's xDS server says of a proxy.
func (c *Cluster) Describe(h xds.Holding) Proxy {
	proxy := Proxy{
		ID: h.Node, Cluster: h.Cluster, Address: h.Address, Client: h.Profile.Client, Role: h.Profile.Role, Zone: h.Profile.Zone,
		Protocol: h.Variant, Node: c.opts.Name, Since: h.Since, State: StateOf(h.State), Rejection: h.Rejection,
		Reports: h.Profile.Reports,
	}
	if !h.Left.IsZero() {
		proxy.State, proxy.Away = Disconnected, words.SecondsOf(time.Since(h.Left))
		proxy.Dropped = h.Dropped
	} else if h.State == xds.Behind && !h.Unanswered.SentAt.IsZero() {
		proxy.Awaited, proxy.Late = h.Unanswered.Type.String(), words.SecondsOf(time.Since(h.Unanswered.SentAt))
	}
	return proxy
}

// WithoutReturned drops the record of a lost connection where the proxy has made a later one, to any node.
func WithoutReturned(proxies []Proxy) []Proxy {
	latest := map[[2]string]time.Time{}
	for _, p := range proxies {
		if origin := xds.Origin(p.ID, p.Address); p.Since.After(latest[origin]) {
			latest[origin] = p.Since
		}
	}
	return slices.DeleteFunc(proxies, func(p Proxy) bool {
		return p.State == Disconnected && p.Since.Before(latest[xds.Origin(p.ID, p.Address)])
	})
}

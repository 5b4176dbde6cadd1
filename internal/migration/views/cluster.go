package views

import (
	"context"
	"fmt"
	"net/netip"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// cluster is every node's state, this node's first. A caller and its sidecar may well use different nodes.
type cluster struct {
	nodes []NodeState
	// silent has a sentence for each node that did not answer.
	silent  []string
	askedAt time.Time
}

func (m *Manager) survey(ctx context.Context) cluster {
	c := cluster{askedAt: time.Now()}
	c.nodes, c.silent = m.opts.Ask(ctx)
	return c
}

// nodeThatNames returns another node that gives callers a port, if there is one.
func (c cluster) nodeThatNames(port snapshot.ViewPort) string {
	for _, node := range c.nodes[1:] {
		if node.view(port.View).port(port.Service, port.Port).State == Moved {
			return node.Node
		}
	}
	return ""
}

// obstacle says why a caller that was given the port now might find nothing there.
func (c cluster) obstacle(port snapshot.ViewPort, config View) string {
	if len(c.silent) > 0 {
		return c.silent[0]
	}
	var sidecars Tally
	for _, node := range c.nodes {
		p := node.view(port.View).port(port.Service, port.Port)
		if !p.Open {
			return "node " + node.Node + " does not offer sidecars the port yet"
		}
		sidecars = sidecars.plus(p.Sidecars)
	}
	switch {
	case sidecars.Rejecting > 0:
		return sidecars.Rejection
	case sidecars.Pending > 0:
		return fmt.Sprintf("%d of %d sidecars have not accepted the port yet", sidecars.Pending, sidecars.Pending+sidecars.Accepted)
	case sidecars.Accepted == 0:
		return "no sidecar that opens this view's ports at " + config.host() + " is connected"
	case config.requiresSidecars():
		return lackingSidecars(c.callers(port.View))
	}
	return ""
}

// Caller is an address that fetches a view.
type Caller struct {
	Address    netip.Addr `json:"address"`
	UserAgent  string     `json:"userAgent,omitempty"`
	SecondsAgo float64    `json:"secondsAgo"`
	// Sidecar says that one is connected from the same address.
	Sidecar bool `json:"sidecar"`
}

func (c cluster) callers(name string) []Caller {
	var all callers
	sidecars := map[netip.Addr]bool{}
	for _, node := range c.nodes {
		all.learn(node.view(name).Callers, c.askedAt)
		for _, from := range node.view(name).Sidecars {
			sidecars[from] = true
		}
	}
	list := []Caller{}
	for _, caller := range all.list(callerPresent) {
		list = append(list, Caller{caller.Address, caller.UserAgent, caller.Ago.Round(time.Millisecond).Seconds(), sidecars[caller.Address]})
	}
	return list
}

func lackingSidecars(callers []Caller) string {
	var lacking []string
	for _, caller := range callers {
		if !caller.Sidecar {
			lacking = append(lacking, caller.Address.String())
		}
	}
	if len(lacking) == 0 {
		return ""
	}
	return "no sidecar is connected from where these callers are: " + examples(lacking)
}

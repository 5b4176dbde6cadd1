package views

import (
	"context"
	"net/netip"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

// survey is every node's state, this node's first. A caller and its sidecar may well use different nodes.
type survey struct {
	nodes      []NodeState
	unanswered []cluster.Unanswered
	askedAt    time.Time
}

func (m *Manager) survey(ctx context.Context) survey {
	c := survey{askedAt: time.Now()}
	c.nodes, c.unanswered, _ = m.ask(ctx, nil) // this node's own answer never fails
	return c
}

// nodeThatAdvertises returns another node that gives callers a port, if there is one.
func (c survey) nodeThatAdvertises(port snapshot.ViewPort) string {
	for _, node := range c.nodes[1:] {
		if node.view(port.View).port(port.Service, port.Port).State == Moved {
			return node.Node
		}
	}
	return ""
}

// obstacle says why a caller that was given the port now might find nothing there.
func (c survey) obstacle(port snapshot.ViewPort, view config.View) string {
	var sidecars cluster.Acks
	sidecars.WaitForMissing(c.unanswered, nil, 0)
	for _, node := range c.nodes {
		p := node.view(port.View).port(port.Service, port.Port)
		if sidecars.Add(p.Sidecars); !p.Open {
			sidecars.WaitForNode(node.Node, "does not offer sidecars the port yet")
		}
	}
	switch {
	case !sidecars.Done():
		return sidecars.Reason()
	case sidecars.Accepted == 0:
		return "no sidecar that opens this view's ports at " + view.Host() + " is connected"
	case view.RequiresSidecars():
		return lackingSidecars(c.callers(port.View))
	}
	return ""
}

const (
	// A caller counts as present for three of Eureka's default fetch intervals.
	callerPresent = 90 * time.Second
	// One that has been silent for three of a Java client's longest back-offs is taken to be gone.
	callerRemembered = 15 * time.Minute

	maxCallers = 100_000
)

// Caller is an address that fetches a view.
type Caller struct {
	cluster.Poller
	// Sidecar says that one is connected from the same address.
	Sidecar bool `json:"sidecar"`
}

func (c survey) callers(name string) []Caller {
	all := cluster.NewCallers(maxCallers)
	sidecars := map[netip.Addr]bool{}
	for _, node := range c.nodes {
		all.Learn(node.view(name).Callers, c.askedAt)
		for _, from := range node.view(name).Sidecars {
			sidecars[from] = true
		}
	}
	list := []Caller{}
	for _, caller := range all.List(callerPresent) {
		list = append(list, Caller{caller.Poller(), sidecars[caller.Address]})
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
	return "no sidecar is connected from where these callers are: " + words.Examples(lacking)
}

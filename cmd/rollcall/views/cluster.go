package views

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/xds"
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
		if p, _ := node.view(port.View).port(port.Service, port.Port); p.State == Moved {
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
		p, _ := node.view(port.View).port(port.Service, port.Port)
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
		return "no sidecar that opens this view's ports is connected"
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

// Local describes this node's views, and what its sidecars make of their ports.
func (m *Manager) Local() NodeState {
	state := m.published.Load().state(m.opts.Node)
	for i := range state.Views {
		v := &state.Views[i]
		surveyed := false
		for j := range v.Ports {
			if port := &v.Ports[j]; port.Open {
				port.Sidecars, v.Sidecars = m.sidecarsAt(port.Port)
				surveyed = true
			}
		}
		if !surveyed {
			v.Sidecars = m.allSidecars()
		}
		slices.SortFunc(v.Sidecars, netip.Addr.Compare)
		v.Sidecars = slices.Compact(v.Sidecars)
	}
	return state
}

// sidecarsAt counts a port as accepted once its routes are too, which xDS sends only after their endpoints.
func (m *Manager) sidecarsAt(port uint16) (tally Tally, addresses []netip.Addr) {
	name := snapshot.ViewPort{Port: port}.ListenerName()
	routes := map[uint64]xds.Watcher{}
	for _, w := range m.opts.Proxies.Watchers(snapshot.Ref{Type: snapshot.Routes, Name: name}) {
		routes[w.ID] = w
	}
	for _, w := range m.opts.Proxies.Watchers(snapshot.Ref{Type: snapshot.Listeners, Name: name}) {
		if w.Version == "" {
			continue
		}
		addresses = append(addresses, hostOf(w.Address))
		route, asked := routes[w.ID]
		if route.State > w.State {
			w = route
		}
		switch {
		case w.State == xds.Rejecting:
			tally = tally.plus(Tally{Rejecting: 1, Rejection: fmt.Sprintf("sidecar %.100s at %s rejects the port: %.300s", w.Node, hostOf(w.Address), w.Rejection)})
		case w.State == xds.InSync && asked:
			tally.Accepted++
		default:
			tally.Pending++
		}
	}
	return tally, addresses
}

func (m *Manager) allSidecars() (addresses []netip.Addr) {
	for _, proxy := range m.opts.Proxies.Proxies() {
		// An Envoy that asks only for endpoints opens no port for Rollcall.
		listens := slices.ContainsFunc(proxy.Types, func(t xds.TypeStatus) bool { return t.Type == snapshot.Listeners })
		if listens && proxy.Profile.Role == snapshot.Sidecar {
			addresses = append(addresses, hostOf(proxy.Address))
		}
	}
	return addresses
}

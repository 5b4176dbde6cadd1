package views

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/xds"
)

// Local describes this node's views, and what its sidecars make of their ports.
func (m *Manager) Local() NodeState {
	return m.withSidecars(m.published.Load().stateWithCallers(m.opts.Node))
}

func (m *Manager) withSidecars(state NodeState) NodeState {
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

// hostOf is machineOf for a proxy's host:port.
func hostOf(hostPort string) netip.Addr {
	from, _ := netip.ParseAddrPort(hostPort)
	return machineOf(from.Addr())
}

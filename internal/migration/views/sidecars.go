package views

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/xds"
)

// Local describes this node's views, and what its sidecars make of their ports.
func (m *Manager) Local() NodeState {
	p := m.published.Load()
	return m.withSidecars(p, p.stateWithCallers(m.opts.Node))
}

func (m *Manager) withSidecars(p *published, state NodeState) NodeState {
	for i := range state.Views {
		v := &state.Views[i]
		config, surveyed := p.views[v.Name].config, false
		for j := range v.Ports {
			if port := &v.Ports[j]; port.Open {
				port.Sidecars, v.Sidecars = m.sidecarsAt(config, port.Service, port.Port)
				surveyed = true
			}
		}
		if !surveyed {
			v.Sidecars = m.allSidecars(config)
		}
		slices.SortFunc(v.Sidecars, netip.Addr.Compare)
		v.Sidecars = slices.Compact(v.Sidecars)
	}
	return state
}

// sidecarsAt counts a port as accepted once its routes are too, which xDS sends only after their endpoints.
func (m *Manager) sidecarsAt(config View, service string, port uint16) (tally Tally, addresses []netip.Addr) {
	name := snapshot.ViewPort{Port: port}.ListenerName()
	routes := map[uint64]xds.Watcher{}
	for _, w := range m.opts.Proxies.Watchers(snapshot.Ref{Type: snapshot.Routes, Name: name}) {
		routes[w.ID] = w
	}
	rejections := m.rejectionsOf(service)
	for _, w := range m.opts.Proxies.Watchers(snapshot.Ref{Type: snapshot.Listeners, Name: name}) {
		if w.Version == "" || !config.mayReach(w.Profile.Listen.Addr()) {
			continue
		}
		addresses = append(addresses, hostOf(w.Address))
		route, asked := routes[w.ID]
		if route.State > w.State {
			w = route
		}
		switch {
		case w.State == xds.Rejecting:
			tally = tally.plus(Tally{Rejecting: 1, Rejection: rejection(w, "the port")})
		case rejections[w.ID] != "":
			tally = tally.plus(Tally{Rejecting: 1, Rejection: rejections[w.ID]})
		case w.State == xds.InSync && asked:
			tally.Accepted++
		default:
			tally.Pending++
		}
	}
	return tally, addresses
}

// rejectionsOf finds the sidecars that reject a service's cluster, and so may open its port and reach nothing.
func (m *Manager) rejectionsOf(service string) map[uint64]string {
	rejections := map[uint64]string{}
	for _, w := range m.opts.Proxies.Watchers(snapshot.Ref{Type: snapshot.Clusters, Name: service}) {
		// State of the world rejects all clusters at once, but Envoy applies those that its reason does not name.
		blamed := w.Variant == xds.Delta || strings.Contains(w.Rejection, " "+service+": ")
		if w.State == xds.Rejecting && blamed && w.Profile.Role == snapshot.Sidecar {
			rejections[w.ID] = rejection(w, "the service's cluster")
		}
	}
	return rejections
}

func rejection(w xds.Watcher, what string) string {
	return fmt.Sprintf("sidecar %.100s at %s rejects %s: %.300s", w.Node, hostOf(w.Address), what, w.Rejection)
}

func (m *Manager) allSidecars(config View) (addresses []netip.Addr) {
	for _, proxy := range m.opts.Proxies.Proxies() {
		// An Envoy that asks only for endpoints opens no port for Rollcall.
		listens := slices.ContainsFunc(proxy.Types, func(t xds.TypeStatus) bool { return t.Type == snapshot.Listeners })
		if listens && proxy.Profile.Role == snapshot.Sidecar && config.mayReach(proxy.Profile.Listen.Addr()) {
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

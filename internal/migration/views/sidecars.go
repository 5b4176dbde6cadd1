package views

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/xds"
)

// Local describes this node's views, and what its sidecars make of their ports.
func (m *Manager) Local() NodeState {
	p := m.published.Load()
	// A sidecar counts as connected only if it was there throughout, so that its ports were looked at.
	before := map[uint64]bool{}
	for _, sidecar := range m.connectedSidecars() {
		before[sidecar.ID] = true
	}
	state := m.withSidecars(p, m.lastingState(p))
	for _, sidecar := range m.connectedSidecars() {
		if before[sidecar.ID] {
			state.Connected = append(state.Connected, sidecarOf(sidecar))
		}
	}
	return state
}

func (m *Manager) withSidecars(p *published, state NodeState) NodeState {
	for i := range state.Views {
		v := &state.Views[i]
		view, surveyed := p.views[v.Name].config, false
		for j := range v.Ports {
			if port := &v.Ports[j]; port.Open {
				port.Sidecars, v.Sidecars = m.sidecarsAt(view, p.move(snapshot.ViewPort{View: v.Name, Service: port.Service, Port: port.Port}))
				surveyed = true
			}
		}
		if !surveyed {
			v.Sidecars = m.allSidecars(view)
		}
		slices.SortFunc(v.Sidecars, netip.Addr.Compare)
		v.Sidecars = slices.Compact(v.Sidecars)
	}
	return state
}

// sidecarsAt counts a port as accepted once its routes are too, which xDS sends only after their endpoints.
// A TCP listener has none, and is itself sent after the endpoints.
func (m *Manager) sidecarsAt(view config.View, v move) (acks cluster.Acks, addresses []netip.Addr) {
	name := v.ListenerName()
	routes := map[uint64]xds.Watcher{}
	for _, w := range m.opts.Proxies.Watchers(snapshot.Ref{Type: snapshot.Routes, Name: name}) {
		routes[w.ID] = w
	}
	rejections := m.rejectionsOf(v.Service)
	var sidecars []xds.Watcher
	for _, w := range m.opts.Proxies.Watchers(snapshot.Ref{Type: snapshot.Listeners, Name: name}) {
		if w.Version == "" || !mayReach(view, w.Profile.Listen.Addr()) {
			continue
		}
		route, asked := routes[w.ID]
		if v.tcp {
			route = xds.Watcher{}
		} else if !asked {
			w.State = max(w.State, xds.Behind)
		}
		for _, other := range [...]xds.Watcher{route, rejections[w.ID]} {
			if other.State > w.State {
				w = other
			}
		}
		sidecars, addresses = append(sidecars, w), append(addresses, hostOf(w.Address))
	}
	return m.count(sidecars), addresses
}

func (m *Manager) count(sidecars []xds.Watcher) (acks cluster.Acks) {
	slices.SortFunc(sidecars, func(a, b xds.Watcher) int { return cmp.Compare(a.ID, b.ID) })
	for _, w := range sidecars {
		acks.Count(m.opts.Cluster.Describe(xds.Holding{Identity: w.Identity, State: w.State, Rejection: w.Rejection}), w.State == xds.InSync, 0)
	}
	return acks
}

// rejectionsOf finds the sidecars that reject a service's cluster, and so may open its port and reach nothing.
func (m *Manager) rejectionsOf(service string) map[uint64]xds.Watcher {
	rejections := map[uint64]xds.Watcher{}
	for _, w := range m.opts.Proxies.Watchers(snapshot.Ref{Type: snapshot.Clusters, Name: service}) {
		if w.State == xds.Rejecting && w.Profile.Role == snapshot.Sidecar {
			rejections[w.ID] = w
		}
	}
	return rejections
}

func (m *Manager) allSidecars(view config.View) (addresses []netip.Addr) {
	for _, sidecar := range m.connectedSidecars() {
		if mayReach(view, sidecar.Profile.Listen.Addr()) {
			addresses = append(addresses, hostOf(sidecar.Address))
		}
	}
	return addresses
}

func (m *Manager) connectedSidecars() (sidecars []xds.Identity) {
	for _, proxy := range m.opts.Proxies.Proxies() {
		// An Envoy that asks only for endpoints opens no port for Rollcall.
		listens := slices.ContainsFunc(proxy.Types, func(t xds.TypeStatus) bool { return t.Type == snapshot.Listeners })
		if listens && proxy.Profile.Role == snapshot.Sidecar {
			sidecars = append(sidecars, proxy.Identity)
		}
	}
	return sidecars
}

// mayReach reports whether callers can find a sidecar that listens on an address. Only loopback rules out forwarding.
func mayReach(view config.View, listen netip.Addr) bool {
	dialled, err := netip.ParseAddr(view.Host())
	return err != nil || dialled == listen || listen.IsUnspecified() || !dialled.IsLoopback() && !listen.IsLoopback()
}

// hostOf is cluster.MachineOf for a proxy's host:port.
func hostOf(hostPort string) netip.Addr {
	from, _ := netip.ParseAddrPort(hostPort)
	return cluster.MachineOf(from.Addr())
}

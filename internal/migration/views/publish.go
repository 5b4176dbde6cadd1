package views

import (
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/migration/projection"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

// published is a copy of what Run has decided, for other goroutines. Nothing may modify it.
type published struct {
	views map[string]served
	moves []move
}

func (m *Manager) decided() *published {
	p := &published{views: map[string]served{}}
	for name, s := range m.views {
		p.views[name] = *s
	}
	for _, v := range m.moves {
		p.moves = append(p.moves, *v)
	}
	return p
}

// move returns a move that p has.
func (p *published) move(port snapshot.ViewPort) move {
	i, _ := slices.BinarySearchFunc(p.moves, port, func(v move, port snapshot.ViewPort) int { return config.ComparePorts(v.ViewPort, port) })
	return p.moves[i]
}

// state leaves out the callers, of which there may be very many, and the sidecars.
func (p *published) state(node string) NodeState {
	state, now := NodeState{Node: node, Views: []ViewState{}}, time.Now()
	ports := map[string][]PortState{}
	for _, v := range p.moves {
		port := PortState{Service: v.Service, Port: v.Port, Open: v.open()}
		port.State, port.Reason = v.state()
		if v.phase == advertised {
			v.advertisedAt, v.heldAt = now, now
		}
		if v.used() {
			port.Use = &Use{v.identity, v.linger, now.Sub(v.advertisedAt), now.Sub(v.heldAt)}
		}
		ports[v.View] = append(ports[v.View], port)
	}
	for _, name := range slices.Sorted(maps.Keys(p.views)) {
		state.Views = append(state.Views, ViewState{Name: name, Configured: p.views[name].configured, Ports: ports[name]})
	}
	return state
}

// lastingState is what a later run of this node, or another node, needs in order to take over.
func (m *Manager) lastingState(p *published) NodeState {
	state := p.state(m.opts.Cluster.Name())
	state.History = m.history.state()
	for i, v := range state.Views {
		state.Views[i].Callers = p.views[v.Name].callers.List(callerRemembered)
	}
	return state
}

// commit carries out what has been decided. It is stored before callers can act on it.
func (m *Manager) commit() {
	var open []snapshot.ViewPort
	for _, v := range m.moves {
		if v.open() {
			open = append(open, v.ViewPort)
		}
	}
	before := m.published.Load().moves
	m.unsaved = m.noteOffers(open) || m.unsaved || !slices.EqualFunc(before, m.moves, func(a move, b *move) bool {
		return a.ViewPort == b.ViewPort && (a.phase == advertised) == (b.phase == advertised) && a.used() == b.used()
	})
	m.save()

	if !slices.Equal(open, m.offered) {
		m.opts.Mesh.SetViewPorts(open)
		m.offered = open
	}
	for name, s := range m.views {
		shown, retired := m.aliases(name)
		if s.view == nil {
			s.view = projection.New(m.opts.Registry, m.servedUntil, shown, retired)
			s.handler = m.newHandler(name, s)
		} else {
			s.view.Show(shown, retired)
		}
	}
	m.published.Store(m.decided())
	m.logChanges(before)
}

func (m *Manager) aliases(name string) (shown, retired map[string]projection.Alias) {
	shown, retired = map[string]projection.Alias{}, map[string]projection.Alias{}
	for _, v := range m.moves {
		if v.View != name || !v.used() {
			continue
		}
		alias := projection.Alias{Identity: v.identity, Service: v.Service, Host: m.views[name].config.Host(), Port: v.Port}
		if v.phase == advertised {
			shown[v.Service] = alias
		} else {
			retired[v.Service] = alias
		}
	}
	return shown, retired
}

func (m *Manager) save() {
	if m.unsaved && m.shared != nil {
		// A rollback must not wait for etcd, so this is written a moment after callers can act on it.
		decided := m.decided()
		m.shared.Set(func() []byte { return encodeState(m.lastingState(decided)) })
		m.unsaved = false
	}
	if !m.unsaved || m.opts.Dir == "" {
		return
	}
	err := saveState(m.opts.Dir, m.lastingState(m.decided()))
	if err != nil && !m.saveFailed {
		m.opts.Log.Error("view ports cannot be stored, so a restart would close those that have left the config", zap.Error(err))
	}
	m.unsaved, m.saveFailed = err != nil, err != nil
}

// upkeep ends a view that has left the config only when its last caller has: that caller's heartbeats come here.
func (m *Manager) upkeep() {
	remind := time.Since(m.remindedAt) >= projection.RemindInterval
	if remind {
		m.remindedAt = time.Now()
	}
	for name, s := range m.views {
		if remind {
			s.view.Remind()
		}
		hasCallers, added := s.callers.Prune(callerRemembered)
		m.unsaved = m.unsaved || added || remind
		if !s.configured && !hasCallers && m.findMove(func(v *move) bool { return v.View == name }) == nil {
			delete(m.views, name)
			m.unsaved = true
			m.commit()
			s.view.Close()
		}
	}
}

func (m *Manager) logChanges(before []move) {
	was := map[snapshot.ViewPort]State{}
	for _, v := range before {
		was[v.ViewPort], _ = v.state()
	}
	logger := func(port snapshot.ViewPort) *zap.Logger {
		return m.opts.Log.With(zap.String("view", port.View), zap.String("service", port.Service), zap.Uint16("port", port.Port))
	}
	for _, v := range m.moves {
		switch state, reason := v.state(); state {
		case was[v.ViewPort]:
		case Refused:
			logger(v.ViewPort).Warn("move refused", zap.String("reason", reason))
		default:
			logger(v.ViewPort).Info("view changed", zap.String("state", string(state)))
		}
		delete(was, v.ViewPort)
	}
	for port := range was {
		logger(port).Info("view changed", zap.String("state", "closed"))
	}
}

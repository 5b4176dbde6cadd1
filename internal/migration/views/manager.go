// Package views moves groups of Eureka callers onto their sidecars, one service at a time, and back.
// It decides when a port opens, when callers are told of it, and when it may close.
package views

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/xds"
)

// Rounds follow a change quickly, then slow down.
const (
	quickRound = 20 * time.Millisecond
	slowRound  = time.Second
)

const askingNodes = "asking the other nodes which view ports are in use"

// Mesh is the part of a catalog.Catalog that views use.
type Mesh interface {
	SetViewPorts([]snapshot.ViewPort)
	Explain(service string) (catalog.Report, bool)
	Settle()
}

// Proxies is the part of an xds.Server that views use.
type Proxies interface {
	Proxies() []xds.ProxyStatus
	Absent() []xds.Holding
	Watchers(snapshot.Ref) []xds.Watcher
}

// Options configure a Manager.
type Options struct {
	Config   config.Views
	Cluster  *cluster.Cluster
	Registry *registry.Registry
	Gate     *readiness.Gate
	Mesh     Mesh
	Proxies  Proxies
	// Eureka is what the real registry is served with.
	Eureka eureka.Options
	// Clustered makes the node ask the others before it serves.
	Clustered bool

	// The rest are optional.

	// Dir is where open ports are remembered across a restart.
	Dir string
	// Shared takes the place of Dir for Clustered nodes that have no disk. Each of them writes all that it knows there.
	Shared *saved.Value
	Lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)
	Log    *zap.Logger
}

// Manager serves the views and carries out their moves. It is safe for concurrent use.
type Manager struct {
	opts      Options
	updates   chan config.Views
	ask       cluster.Question[NodeState]
	stale     staleServices
	history   history
	stopFeed  func()
	openGate  func()
	published atomic.Pointer[published]

	// The rest belongs to Run.
	views       map[string]*served
	moves       []*move
	assessed    map[string]assessment
	offered     []snapshot.ViewPort
	servedUntil time.Time
	remindedAt  time.Time
	unsaved     bool
	saveFailed  bool
	// shared is Options.Shared, once what that held has been taken in.
	shared *saved.Value
}

// New restores the moves of the last run. The registry must have been restored, and xDS must not be served yet.
func New(opts Options) *Manager {
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	if opts.Lookup == nil {
		opts.Lookup = net.DefaultResolver.LookupNetIP
	}
	m := &Manager{
		opts: opts, updates: make(chan config.Views, 1), views: map[string]*served{},
		servedUntil: opts.Eureka.ServedUntil, remindedAt: time.Now(),
	}
	m.published.Store(&published{})
	m.ask = cluster.Share(opts.Cluster, "views", func(context.Context, url.Values) (NodeState, error) { return m.Local(), nil })
	m.stopFeed = opts.Registry.Follow(nil, m.stale.note)
	if opts.Dir != "" {
		m.restore(loadState(opts.Dir))
	}
	m.configure(opts.Config)
	m.prepare()
	if opts.Clustered {
		m.openGate = opts.Gate.Hold(askingNodes)
	}
	return m
}

func (m *Manager) restore(state NodeState, err error) {
	if err != nil {
		m.opts.Log.Error("view ports of the last run are unknown, so only those in the config will open", zap.Error(err))
		return
	}
	m.learn(state, time.Now())
	for _, v := range m.moves {
		if v.used() && state.view(v.View).port(v.Service, v.Port).State == Moved {
			v.phase = advertised
		}
	}
}

// Update replaces the config, after any change to the policy. One goroutine at a time may call it.
func (m *Manager) Update(next config.Views) { wait.Replace(m.updates, next) }

// Run carries out moves until ctx is done.
func (m *Manager) Run(ctx context.Context) {
	defer m.close()
	if m.openGate != nil && !m.join(ctx) {
		return
	}
	for pause := quickRound; ; pause = min(2*pause, slowRound) {
		if m.round(ctx) {
			pause = quickRound
		}
		var tick <-chan time.Time
		if len(m.views) > 0 {
			tick = time.After(pause)
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		case next := <-m.updates:
			m.configure(next)
			pause, m.servedUntil = quickRound/2, time.Now()
		}
	}
}

// join waits until the registry is fit to serve, since the other nodes are known only by then. A node that served
// sooner would close ports that callers of the others still use.
func (m *Manager) join(ctx context.Context) bool {
	defer m.openGate()
	if !m.opts.Gate.AwaitRegistry(ctx) {
		return false
	}
	m.assessAll()
	m.consult(ctx)
	return m.opts.Shared == nil || m.restoreShared(ctx)
}

// restoreShared comes after the other nodes have been asked, so that a port stays with the service that they name.
func (m *Manager) restoreShared(ctx context.Context) bool {
	state, err := readState(ctx, m.opts.Shared)
	if ctx.Err() != nil {
		return false
	}
	if !errors.Is(err, saved.ErrNewerFormat) {
		m.shared = m.opts.Shared
	}
	m.restore(state, err)
	m.unsaved = len(m.views) > 0
	m.assessAll()
	m.withdraw(time.Now())
	m.commit()
	return true
}

func (m *Manager) close() {
	m.stopFeed()
	m.unsaved = m.unsaved || len(m.views) > 0
	m.save()
	for _, s := range m.views {
		s.view.Close()
	}
}

func (m *Manager) configure(next config.Views) {
	for _, s := range m.views {
		s.configured = false
	}
	for name, view := range next {
		s := m.ensureView(strings.ToLower(name))
		s.configured, s.config = true, view
	}
	for _, v := range m.moves {
		v.listed, v.checkedAt = false, time.Time{}
	}
	for _, port := range next.Ports() {
		m.ensureMove(port).listed = true
	}
	for _, v := range m.moves {
		if s := m.views[v.View]; s.configured {
			v.linger = s.config.LingerTime()
		}
	}
	m.assessed = nil
}

// round reports whether the next should come soon.
func (m *Manager) round(ctx context.Context) bool {
	m.prepare()
	m.upkeep()
	if !m.opts.Gate.Ready() {
		// Callers are told nothing meanwhile.
		for _, v := range m.moves {
			v.heldAt = time.Now()
		}
		return false
	}
	unsettled := func(v *move) bool { return v.phase != advertised && (v.open() || v.sought() || !v.listed) }
	return m.findMove(unsettled) != nil && m.consult(ctx)
}

// prepare does what needs no other node.
func (m *Manager) prepare() {
	if m.opts.Gate.Ready() {
		m.assessAll()
	} else {
		m.assessed = nil
		m.stale.take(false)
	}
	m.withdraw(time.Now())
	m.openPorts()
	m.commit()
}

func (m *Manager) consult(ctx context.Context) (again bool) {
	c := m.survey(ctx)
	for _, node := range c.nodes[1:] {
		m.learn(node, c.askedAt)
	}
	m.closePorts(c)
	m.openPorts()
	again = m.advance(ctx, c)
	m.commit()
	return again
}

// assessAll looks again at the services that have changed, and at those with a fault: a lookup can end one.
func (m *Manager) assessAll() {
	stale, previous := m.stale.take(len(m.moves) > 0), m.assessed
	m.assessed = map[string]assessment{}
	for _, v := range m.moves {
		if v.refusal = ""; !v.listed {
			continue
		}
		a, done := m.assessed[v.Service]
		if !done {
			if a, done = previous[v.Service]; !done || stale[v.Service] || len(a.unrouted) > 0 {
				a = m.assess(v.Service)
			}
			m.assessed[v.Service] = a
		}
		if v.refusal, v.tcp = a.refusal, a.tcp; len(a.members) > 0 && a.refusal == "" {
			v.identity = a.identity
		}
		v.refusal = cmp.Or(v.refusal, m.undone(v.ViewPort))
	}
}

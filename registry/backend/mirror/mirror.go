// Package mirror keeps a registry equal to another Eureka server's, which needs no change to be followed.
//
// A mirror is loading until it has fetched a full list. It is then synced, unless the list is empty, as that of a
// server which has just restarted is: that leaves it unconfirmed. It never loads again, and serves its last copy
// through an outage.
//
// An instance is listed while the server lists it. It is kept when it vanishes with many others and no cancel,
// until it is listed again, is cancelled, or has been kept for long enough. Otherwise it is removed.
// One that comes back from being kept gets the override again that it was given through this mirror.
//
// Lock order: replica.mu, then the registry's lock. Mirror.mu is held with neither, and may be taken under the gate's.
package mirror

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/http"
	"sync"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// Defaults for Options.
const (
	DefaultInterval          = time.Second
	DefaultReconcileInterval = time.Minute
)

const (
	deltaTimeout = 10 * time.Second
	fullTimeout  = time.Minute
)

// Options configure a Mirror.
type Options struct {
	// Servers are nodes of one cluster. One is followed until it fails, since each has a history of its own.
	Servers []*client.Client
	// Interval is the time between deltas, and ReconcileInterval the longest between full fetches.
	Interval, ReconcileInterval time.Duration
	Log                         *zap.Logger
}

// Mirror is a registry.Backend, and is safe for concurrent use.
type Mirror struct {
	opts   Options
	copy   *replica
	source *readiness.Source
	wake   chan struct{}
	// sampled is for failed writes, of which an outage brings one with each heartbeat.
	sampled *zap.Logger

	// Only Run uses these.
	copied    bool
	lastDelta []byte
	nextFull  time.Time
	// renewals holds the timestamp last seen of each displaced instance.
	renewals map[registry.Key]time.Time
	// hashUseless is set while the server lists instances that cannot be read, since its hash counts them.
	hashUseless bool

	mu       sync.Mutex
	current  int
	health   []client.Health
	syncedAt time.Time
}

// New returns a mirror that has asked nothing yet.
func New(opts Options) *Mirror {
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	opts.Interval = cmp.Or(opts.Interval, DefaultInterval)
	opts.ReconcileInterval = cmp.Or(opts.ReconcileInterval, DefaultReconcileInterval)
	m := &Mirror{opts: opts, wake: make(chan struct{}, 1)}
	m.sampled = zap.New(zapcore.NewSamplerWithOptions(opts.Log.Core(), 10*time.Second, 1, 0))
	for _, server := range opts.Servers {
		m.health = append(m.health, client.Health{Server: server})
	}
	return m
}

// Configure leaves leases to the mirrored server.
func (*Mirror) Configure(options *registry.Options) { options.NoLeases = true }

// ServedUntil is zero, since a mirror remembers nothing of its last run.
func (*Mirror) ServedUntil() time.Time { return time.Time{} }

// Attach leaves the loading to Run.
func (m *Mirror) Attach(reg *registry.Registry, gate *readiness.Gate) registry.Load {
	m.copy, m.source = newReplica(reg, m.opts.Log), gate.AddSource("waiting for the mirrored server")
	return registry.Load{}
}

// CatchUp returns at once, since the server's own cache is far slower than the polling.
func (*Mirror) CatchUp(context.Context, bool) error { return nil }

// Close has nothing to do.
func (*Mirror) Close() error { return nil }

// Run follows the server until ctx is done.
func (m *Mirror) Run(ctx context.Context) error {
	for {
		for range m.opts.Servers {
			err := m.poll(ctx, m.opts.Servers[m.following()])
			if ctx.Err() != nil {
				return nil
			}
			if m.note(err); err == nil {
				m.copy.review()
				m.resendOverrides(ctx)
				m.pollChallenged(ctx, m.opts.Servers[m.following()])
				break
			}
			m.nextFull = time.Time{}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-m.wake:
		case <-time.After(m.opts.Interval):
		}
	}
}

func (m *Mirror) poll(ctx context.Context, server *client.Client) error {
	ctx, serverIP := client.TraceIP(ctx)
	body, err := m.fetchDelta(ctx, server)
	if err != nil {
		return err
	}
	fullIsDue := body == nil || !time.Now().Before(m.nextFull)
	if !fullIsDue && bytes.Equal(body, m.lastDelta) {
		return nil
	}
	var delta codec.List
	if body != nil {
		if delta, err = codec.DecodeList(body); err != nil {
			return fmt.Errorf("the delta of %s: %w", server, err)
		}
	}
	if fullIsDue || !m.copy.advance(delta, m.hashUseless, originOf(server, serverIP())) {
		if err := m.reconcile(ctx, server, delta); err != nil {
			return err
		}
		if body == nil {
			m.copy.forgetOverrides()
		}
	}
	m.lastDelta = body
	return nil
}

// originOf needs the address that answered, since with none the server's loopback would pass for this host's.
func originOf(server *client.Client, ip string) registry.Origin {
	return registry.Origin{Source: registry.FromMirror, Actor: server.Root(), Addr: ip}
}

// fetchDelta returns nil if there is no copy to apply one to, or the server has deltas switched off.
func (m *Mirror) fetchDelta(ctx context.Context, server *client.Client) ([]byte, error) {
	if !m.copied {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, deltaTimeout)
	defer cancel()
	body, err := server.Do(ctx, http.MethodGet, "apps/delta", nil)
	if client.HasStatus(err, http.StatusForbidden, http.StatusNotFound) {
		return nil, nil
	}
	return body, err
}

func (m *Mirror) reconcile(ctx context.Context, server *client.Client, delta codec.List) error {
	ctx, cancel := context.WithTimeout(ctx, fullTimeout)
	defer cancel()
	ctx, serverIP := client.TraceIP(ctx)
	full, err := server.Fetch(ctx)
	if err != nil {
		return err
	}
	if len(full.Rejected) > 0 && !m.hashUseless {
		m.opts.Log.Warn("the mirrored server lists instances that cannot be read, which are left out",
			zap.Int("instances", len(full.Rejected)), zap.NamedError("first", full.Rejected[0]))
	}
	m.hashUseless, m.nextFull = len(full.Rejected) > 0, time.Now().Add(m.opts.ReconcileInterval)
	m.copy.reset(full, delta, originOf(server, serverIP()))
	if !m.copied {
		noteSharedPorts(m.copy.registry, full.Instances)
	}
	switch {
	case m.copied:
	case len(full.Instances) > 0:
		m.source.Synced()
	default:
		m.source.Unconfirmed(readiness.Doubt{
			Reason:      "the mirrored server's registry is empty, as it is just after a restart",
			Unreachable: m.unreachable,
		})
	}
	m.copied = true
	return nil
}

// unreachable reports whether the last poll failed.
func (m *Mirror) unreachable() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.health[m.current].Problem != ""
}

func (m *Mirror) following() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.current
}

// note records a poll's outcome, and moves to the next server after a failure.
func (m *Mirror) note(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	health := &m.health[m.current]
	server := zap.Stringer("server", health.Server)
	if err != nil {
		if health.Problem == "" {
			m.opts.Log.Warn("cannot follow the mirrored server; keeping the last view", server, zap.Error(err))
		}
		health.Problem, m.current = err.Error(), (m.current+1)%len(m.health)
		return
	}
	if health.Problem != "" || health.LastContact.IsZero() {
		m.opts.Log.Info("following the mirrored server", server)
	}
	m.syncedAt = time.Now()
	health.Problem, health.LastContact = "", m.syncedAt
}

// Status reports how current the copy is.
func (m *Mirror) Status() registry.BackendStatus {
	kept := m.copy.keptCount.Load()
	m.mu.Lock()
	defer m.mu.Unlock()
	status := registry.BackendStatus{Mode: "mirror", SyncedAt: m.syncedAt}
	for _, h := range m.health {
		status.Members = append(status.Members, registry.Member{URL: h.Server.Root(), Foreign: true, Problem: h.Problem, LastContact: h.LastContact})
	}
	if problem := m.health[m.current].Problem; problem != "" {
		status.Problem = "the mirrored server cannot be read: " + problem
	} else if kept > 0 {
		status.Problem = fmt.Sprintf("keeping %d instances that vanished from the mirrored server, as they do when it restarts", kept)
	}
	return status
}

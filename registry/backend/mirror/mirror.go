// Package mirror keeps a registry equal to another Eureka server's, which needs no change to be followed.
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

// Mirror is safe for concurrent use.
type Mirror struct {
	opts    Options
	copy    *replica
	release func()
	vouched chan struct{}
	wake    chan struct{}
	// sampled is for failed writes, of which an outage brings one with each heartbeat.
	sampled *zap.Logger

	// Only Run uses these.
	copied    bool
	lastDelta []byte
	nextFull  time.Time
	// hashUseless is set while the server lists instances that cannot be read, since its hash counts them.
	hashUseless bool

	mu       sync.Mutex
	current  int
	health   []client.Health
	syncedAt time.Time
}

// New returns a mirror, which needs Attach and then Run.
func New(opts Options) *Mirror {
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	opts.Interval = cmp.Or(opts.Interval, DefaultInterval)
	opts.ReconcileInterval = cmp.Or(opts.ReconcileInterval, DefaultReconcileInterval)
	m := &Mirror{opts: opts, vouched: make(chan struct{}), wake: make(chan struct{}, 1)}
	m.sampled = zap.New(zapcore.NewSamplerWithOptions(opts.Log.Core(), 10*time.Second, 1, 0))
	for _, server := range opts.Servers {
		m.health = append(m.health, client.Health{Server: server})
	}
	return m
}

// Attach gives the mirror a registry with NoLeases to fill, and holds the gate until it has.
func (m *Mirror) Attach(reg *registry.Registry, gate *readiness.Gate) {
	m.copy = newReplica(reg, m.opts.Log)
	m.release = gate.Hold("waiting for the mirrored server")
}

// Vouched is closed if the first list holds instances. An empty one may be from a server that has just restarted.
func (m *Mirror) Vouched() <-chan struct{} { return m.vouched }

// Run follows the server until ctx is done.
func (m *Mirror) Run(ctx context.Context) {
	for {
		for range m.opts.Servers {
			err := m.poll(ctx, m.opts.Servers[m.following()])
			if ctx.Err() != nil {
				return
			}
			if m.note(err); err == nil {
				m.copy.review()
				break
			}
			m.nextFull = time.Time{}
		}
		select {
		case <-ctx.Done():
			return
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
	if len(full.Instances) > 0 && !m.copied {
		close(m.vouched)
	}
	m.copied = true
	m.release()
	return nil
}

// OutOfTouch reports whether the server has yet to answer, or has failed to since.
func (m *Mirror) OutOfTouch() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.syncedAt.IsZero() || m.health[m.current].Problem != ""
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

// Status is a mirror at one moment.
type Status struct {
	// Problem says why the copy may differ from the truth.
	Problem string
	// SyncedAt is when the copy last matched the server.
	SyncedAt time.Time
	Servers  []client.Health
}

// Status reports how current the copy is.
func (m *Mirror) Status() Status {
	kept := m.copy.keptCount.Load()
	m.mu.Lock()
	defer m.mu.Unlock()
	status := Status{SyncedAt: m.syncedAt, Servers: append([]client.Health(nil), m.health...)}
	if problem := m.health[m.current].Problem; problem != "" {
		status.Problem = "the mirrored server cannot be read: " + problem
	} else if kept > 0 {
		status.Problem = fmt.Sprintf("keeping %d instances that vanished from the mirrored server, as they do when it restarts", kept)
	}
	return status
}

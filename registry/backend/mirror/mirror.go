// Package mirror serves a copy of another Eureka server's registry, and passes writes on to that server. Package
// follow keeps the copy.
//
// A mirror is loading until it has fetched a full list. It is then synced, unless the list is empty, as that of a
// server which has just restarted is: that leaves it unconfirmed. It never loads again, and serves its last copy
// through an outage.
//
// An instance that comes back from being kept gets the override again that it was given through this mirror.
package mirror

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
	"github.com/rollcall-mesh/rollcall/registry/eureka/follow"
)

// DefaultReconcileInterval is that of Options.
const DefaultReconcileInterval = follow.DefaultReconcileInterval

// Options configure a Mirror. They are as in follow.Options.
type Options struct {
	Servers                     []*client.Client
	Interval, ReconcileInterval time.Duration
	Log                         *zap.Logger
}

// Mirror is a registry.Backend, and is safe for concurrent use.
type Mirror struct {
	opts     Options
	registry *registry.Registry
	follower *follow.Follower
	passed   passedWrites
	// source is nil once the first copy has been reported to it.
	source *readiness.Source
	// sampled is for failed writes, of which an outage brings one with each heartbeat.
	sampled *zap.Logger
}

// New returns a mirror that has asked nothing yet.
func New(opts Options) *Mirror {
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	return &Mirror{
		opts:    opts,
		passed:  passedWrites{registrations: map[registry.Key]passage{}, overrides: map[registry.Key]*passedOverride{}},
		sampled: zap.New(zapcore.NewSamplerWithOptions(opts.Log.Core(), 10*time.Second, 1, 0)),
	}
}

// Configure leaves leases to the mirrored server.
func (*Mirror) Configure(options *registry.Options) { options.NoLeases = true }

// ServedUntil is zero, since a mirror remembers nothing of its last run.
func (*Mirror) ServedUntil() time.Time { return time.Time{} }

// Attach leaves the loading to Run.
func (m *Mirror) Attach(reg *registry.Registry, gate *readiness.Gate) registry.Load {
	m.registry, m.source = reg, gate.AddSource("waiting for the mirrored server")
	m.follower = follow.New(reg, follow.Options{
		Servers: m.opts.Servers, Subject: "the mirrored server", Log: m.opts.Log,
		Interval: m.opts.Interval, ReconcileInterval: m.opts.ReconcileInterval,
		Owner: follow.Owner{Amend: m.passed.amend, Removed: m.passed.forgetOverride, Copied: m.copied, Polled: m.polled},
	})
	return registry.Load{}
}

// CatchUp returns at once, since the server's own cache is far slower than the polling.
func (*Mirror) CatchUp(context.Context, bool) error { return nil }

// Close has nothing to do.
func (*Mirror) Close() error { return nil }

// Run follows the server until ctx is done.
func (m *Mirror) Run(ctx context.Context) error {
	m.follower.Run(ctx)
	return nil
}

func (m *Mirror) copied(instances int, afterDelta bool) {
	m.passed.forgetRegistrations(m.registry)
	if !afterDelta {
		m.passed.forgetOverrides()
	}
	switch {
	case m.source == nil:
	case instances > 0:
		m.source.Synced()
	default:
		m.source.Unconfirmed(readiness.Doubt{
			Reason:      "the mirrored server's registry is empty, as it is just after a restart",
			Unreachable: func() bool { return m.follower.Status().Problem() != "" },
		})
	}
	m.source = nil
}

func (m *Mirror) polled(ctx context.Context, err error) {
	if err == nil {
		m.resendOverrides(ctx)
	}
}

// Status reports how current the copy is.
func (m *Mirror) Status() registry.BackendStatus {
	following := m.follower.Status()
	status := registry.BackendStatus{Mode: "mirror", SyncedAt: following.SyncedAt}
	for _, h := range following.Servers {
		status.Members = append(status.Members, registry.Member{URL: h.Server.Root(), Foreign: true, Problem: h.Problem, LastContact: h.LastContact})
	}
	if problem := following.Problem(); problem != "" {
		status.Problem = "the mirrored server cannot be read: " + problem
	} else if following.Kept > 0 {
		status.Problem = fmt.Sprintf("keeping %d instances that vanished from the mirrored server, as they do when it restarts", following.Kept)
	}
	return status
}

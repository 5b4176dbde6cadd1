package mirror

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

// cacheLag outlasts the 30 s for which Eureka's response cache can hide a write.
const cacheLag = time.Minute

// passedOverride is an operator's status that went through this mirror. Eureka keeps it only in memory, so the
// mirror sets it again after a restart. Overrides that were made at Eureka itself are left to Eureka.
type passedOverride struct {
	status registry.Status
	// lost says that the instance came back without it. The copy shows it all the same.
	lost bool
	// sentAt is when the server last took it. It is zero while it has to be sent again.
	sentAt time.Time
}

// noteOverride remembers a status that the server has taken, or forgets one that it has removed.
func (p *passedWrites) noteOverride(key registry.Key, status registry.Status) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if delete(p.overrides, key); status != "" {
		p.overrides[key] = &passedOverride{status: status, sentAt: time.Now()}
	}
}

func (p *passedWrites) forgetOverride(key registry.Key) { p.noteOverride(key, "") }

// overrideToShow corrects the override with which the server lists an instance. The caller holds p.mu.
func (p *passedWrites) overrideToShow(key registry.Key, listed registry.Status, returning bool) registry.Status {
	passed := p.overrides[key]
	switch {
	case passed == nil:
	case listed == passed.status:
		*passed = passedOverride{status: listed}
	case listed == "" && returning:
		*passed = passedOverride{status: passed.status, lost: true}
		return passed.status
	case listed == "" && passed.lost && (passed.sentAt.IsZero() || time.Since(passed.sentAt) < cacheLag):
		return passed.status
	case time.Since(passed.sentAt) >= cacheLag:
		delete(p.overrides, key) // it was changed at the server
	}
	return listed
}

// unsentOverrides are those that the server has lost, and has not been sent since.
func (p *passedWrites) unsentOverrides() map[registry.Key]registry.Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	unsent := map[registry.Key]registry.Status{}
	for key, passed := range p.overrides {
		if passed.lost && passed.sentAt.IsZero() {
			unsent[key] = passed.status
		}
	}
	return unsent
}

func (p *passedWrites) noteResent(key registry.Key) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if passed := p.overrides[key]; passed != nil {
		passed.sentAt = time.Now()
	}
}

// forgetOverrides is for a server with no deltas, on which a cancel looks like a restart.
func (p *passedWrites) forgetOverrides() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.overrides)
}

// resendOverrides leaves any that fails for the next poll.
func (m *Mirror) resendOverrides(ctx context.Context) {
	for key, status := range m.passed.unsentOverrides() {
		err := m.onAnyServer(ctx, func(ctx context.Context, server *client.Client) error { return server.SetOverride(ctx, key, status) })
		if err != nil {
			m.sampled.Warn("cannot set again a status that the mirrored server has forgotten", zap.Stringer("instance", key), zap.Error(err))
			continue
		}
		m.passed.noteResent(key)
		m.opts.Log.Info("set again a status that the mirrored server had forgotten", zap.Stringer("instance", key), zap.String("status", string(status)))
	}
}

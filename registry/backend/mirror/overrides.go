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
func (r *replica) noteOverride(key registry.Key, status registry.Status) {
	r.mu.Lock()
	defer r.unlock()
	if delete(r.overrides, key); status != "" {
		r.overrides[key] = &passedOverride{status: status, sentAt: time.Now()}
	}
}

// overrideToShow corrects the override with which the server lists an instance. It must come before the instance
// stops being kept.
func (r *replica) overrideToShow(key registry.Key, listed registry.Status) registry.Status {
	passed := r.overrides[key]
	_, returning := r.kept[key]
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
		delete(r.overrides, key) // it was changed at the server
	}
	return listed
}

// unsentOverrides are those that the server has lost, and has not been sent since.
func (r *replica) unsentOverrides() map[registry.Key]registry.Status {
	r.mu.Lock()
	defer r.unlock()
	unsent := map[registry.Key]registry.Status{}
	for key, passed := range r.overrides {
		if passed.lost && passed.sentAt.IsZero() {
			unsent[key] = passed.status
		}
	}
	return unsent
}

func (r *replica) noteResent(key registry.Key) {
	r.mu.Lock()
	defer r.unlock()
	if passed := r.overrides[key]; passed != nil {
		passed.sentAt = time.Now()
	}
}

// forgetOverrides is for a server with no deltas, on which a cancel looks like a restart.
func (r *replica) forgetOverrides() {
	r.mu.Lock()
	defer r.unlock()
	clear(r.overrides)
}

// resendOverrides leaves any that fails for the next poll.
func (m *Mirror) resendOverrides(ctx context.Context) {
	for key, status := range m.copy.unsentOverrides() {
		err := m.onAnyServer(ctx, func(ctx context.Context, server *client.Client) error { return server.SetOverride(ctx, key, status) })
		if err != nil {
			m.sampled.Warn("cannot set again a status that the mirrored server has forgotten", zap.Stringer("instance", key), zap.Error(err))
			continue
		}
		m.copy.noteResent(key)
		m.opts.Log.Info("set again a status that the mirrored server had forgotten", zap.Stringer("instance", key), zap.String("status", string(status)))
	}
}

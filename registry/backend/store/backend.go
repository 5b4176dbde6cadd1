package store

import (
	"context"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
)

// Backend is a Store as a registry.Backend.
//
// It has loaded when Attach returns. It is synced if the last run left it complete and not empty, and otherwise
// unconfirmed. The marker file follows the gate's verdict, so that a warm-up which is cut short starts again.
//
// Lock order: the gate's, then marker.mu; the registry's, then Store.mu, which is never held over a disk operation.
type Backend struct{ *Store }

// Configure makes writes wait for the disk.
func (b Backend) Configure(options *registry.Options) { options.Committer = b.Store }

// Attach restores the registry.
func (b Backend) Attach(reg *registry.Registry, gate *readiness.Gate) registry.Load {
	source := gate.AddSource("restoring the registry")
	restored := b.Restore(reg)
	b.opts.Log.Info("opened the store", zap.String("dir", filepath.Dir(b.path)), zap.Int("restored", restored.Instances),
		zap.Int("stale", restored.Dropped), zap.Duration("downtime", restored.Downtime.Round(time.Second)))
	if doubt := restored.doubt(); doubt.Reason == "" || restored.Vacated && gate.Loopback {
		source.Synced()
	} else {
		doubt.Record = b.SetTrusted
		source.Unconfirmed(doubt)
	}
	return registry.Load{Downtime: restored.Downtime}
}

func (r Restored) doubt() readiness.Doubt {
	switch {
	case r.Dropped > 0:
		return readiness.Doubt{Reason: "the server was down for so long that stored leases were dropped"}
	case r.Instances == 0:
		return readiness.Doubt{Reason: "the registry is empty, on an address that a fleet can reach"}
	case !r.Complete:
		return readiness.Doubt{Reason: "the last run ended during a warm-up, or while its store was failing", Partial: true}
	default:
		return readiness.Doubt{}
	}
}

// Run has nothing to do, since the writer runs from Attach until Close.
func (Backend) Run(context.Context) error { return nil }

// CatchUp returns at once, since no other node writes here.
func (Backend) CatchUp(context.Context, bool) error { return nil }

// Status reports on the disk.
func (b Backend) Status() registry.BackendStatus {
	return registry.BackendStatus{Mode: "single", Store: new(b.Health())}
}

package server

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry/backend/store"
)

// openStorage keeps the registry in the data directory. fill restores it, once it has been built.
func (n *node) openStorage() (fill func() error, err error) {
	dir, err := dataDir(n.settings.DataDir)
	if err != nil {
		return nil, err
	}
	if n.store, err = store.Open(dir, store.Options{Retention: n.registryOptions.TombstoneTTL, Log: n.log}); err != nil {
		return nil, err
	}
	n.closers = append(n.closers, func() {
		if err := n.store.Close(); err != nil {
			n.log.Error("closing the store", zap.Error(err))
		}
	})
	n.registryOptions.Committer, n.eurekaOptions.ServedUntil = n.store, n.store.ServedUntil()
	return func() error {
		restored := n.store.Restore(n.registry)
		n.downtime = restored.Downtime
		n.log.Info("opened the store", zap.String("dir", dir), zap.Int("restored", restored.Instances),
			zap.Int("stale", restored.Dropped), zap.Duration("downtime", restored.Downtime.Round(time.Second)))
		if known := restored.Complete && restored.Instances > 0 || restored.Vacated && n.onLoopback(); !known {
			n.warmUp(doubt(restored, n.onLoopback()), n.store.SetTrusted)
		}
		return nil
	}, nil
}

// doubt says why a node with an empty or incomplete store must warm up from the start. It is empty where the
// node is most likely a developer's, new or started again the next morning, and can wait for a sign of a fleet.
func doubt(restored store.Restored, loopback bool) string {
	switch {
	case restored.Instances > 0 && restored.Dropped == 0:
		return "the last run ended during a warm-up, or while its store was failing"
	case loopback:
		return ""
	case restored.Dropped > 0:
		return "the server was down for so long that stored leases were dropped"
	default:
		return "the registry is empty, on an address that a fleet can reach"
	}
}

// warmUp withholds reads while a running fleet registers again; see readiness.Options.
func (n *node) warmUp(because string, trusted func(bool)) {
	if n.settings.WarmUp == 0 {
		trusted(true)
		return
	}
	options := readiness.Options{Limit: n.settings.WarmUp, Because: because, Trusted: trusted, Vouched: n.vouched, Deaf: n.deaf, Log: n.log}
	n.spawn(readiness.Begin(&n.gate, n.registry, options).Run)
}

func dataDir(given string) (string, error) {
	if given != "" {
		return given, nil
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "rollcall"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("no directory for the registry; choose one with --data-dir: %w", err)
	}
	return filepath.Join(home, ".local", "state", "rollcall"), nil
}

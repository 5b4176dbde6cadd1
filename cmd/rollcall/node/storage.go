package node

import (
	"fmt"
	"os"
	"path/filepath"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry/store"
	"github.com/rollcall-mesh/rollcall/registry/warmup"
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
	n.registryOptions.Committer = n.store
	return func() error {
		if restored := n.store.Restore(n.registry); !restored.Complete {
			n.warmUp(n.store.SetTrusted)
		}
		return nil
	}, nil
}

func (n *node) warmUp(trusted func(bool)) {
	if n.settings.WarmUp == 0 {
		trusted(true)
		return
	}
	options := warmup.Options{Limit: n.settings.WarmUp, Trusted: trusted, Log: n.log}
	if !n.onLoopback() {
		options.Because = "it started without a whole registry, on an address that a fleet can reach"
	}
	n.spawn(warmup.Begin(&n.gate, n.registry, options).Run)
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

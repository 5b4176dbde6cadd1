package store

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/atomicfile"
)

const markerName = "complete"

// marker is an empty file that exists while the store holds the whole fleet: the node has warmed up, and its
// writes are succeeding. It is a file of its own because a full disk still lets one be removed.
type marker struct {
	dir string

	mu               sync.Mutex
	present          bool
	trusted, failing bool
}

func readMarker(dir string) *marker {
	_, err := os.Stat(filepath.Join(dir, markerName))
	return &marker{dir: dir, present: err == nil, trusted: err == nil}
}

// SetTrusted records whether the registry's view is fit to serve. The next start gets it as Restored.Complete.
func (s *Store) SetTrusted(trusted bool) {
	if err := s.marker.setTrusted(trusted); err != nil {
		s.opts.Log.Warn("cannot record whether the store is complete; the next write will try again", zap.Error(err))
	}
}

func (m *marker) setTrusted(trusted bool) error { return m.set(&m.trusted, trusted) }
func (m *marker) setFailing(failing bool) error { return m.set(&m.failing, failing) }

func (m *marker) isFailing() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.failing
}

func (m *marker) set(condition *bool, value bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	*condition = value
	wanted := m.trusted && !m.failing
	if wanted == m.present {
		return nil
	}
	if path := filepath.Join(m.dir, markerName); wanted {
		if err := os.WriteFile(path, nil, 0o600); err != nil {
			return err
		}
	} else if err := os.Remove(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	m.present = wanted
	return atomicfile.SyncDir(m.dir)
}

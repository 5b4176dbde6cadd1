// Package store keeps a registry on disk, in one bbolt file.
//
// It follows the registry's feed, so every change is queued for writing the moment that it applies. As the
// registry's Committer it makes callers wait for that write. One goroutine writes whatever has queued up
// since its last transaction, so the busier the node, the larger the groups, and nobody waits on a timer.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"
	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/registry"
)

// FileName is the store's file within its directory.
const FileName = "registry.db"

// Errors that Open returns, having changed nothing.
var (
	ErrInUse       = errors.New("in use by another process")
	ErrDamaged     = errors.New("damaged")
	ErrNewerFormat = saved.ErrNewerFormat
)

var (
	errClosed  = errors.New("the store is closed")
	errFailing = errors.New("the store is failing")
)

// Options configure a Store.
type Options struct {
	// Retention is how long a run must last for every client to have fetched from it. The default is 5 minutes.
	Retention time.Duration
	// HungAfter is how long a write may take. The default, 5 s, is within the 8 s that Eureka's client waits.
	HungAfter time.Duration
	Log       *zap.Logger
}

// Store is safe for concurrent use.
type Store struct {
	opts   Options
	path   string
	db     *bolt.DB
	marker *marker
	// file is the same file as db's, for the headers and the reserve.
	file    *os.File
	reserve reserve
	// found is the state that Open read, and opened is when.
	found  state
	opened time.Time

	wake     chan struct{}
	stop     chan struct{}
	writer   sync.WaitGroup
	values   sealer // the writer's own
	unfollow func()

	// mu is taken under the registry's lock, so it is never held over a disk operation.
	mu     sync.Mutex
	rows   map[registry.Key]*row
	lastID uint64
	next   *batch
	health Health
	// failing is closed while health has an error.
	failing chan struct{}
	// hung is closed while a write is overdue.
	hung   chan struct{}
	closed bool
}

// row is an instance's record, as it is on disk or is about to be.
type row struct {
	// id is the key on disk. Ids only rise, so a group of new instances fills a few pages at the end of the file.
	id     uint64
	record registry.CompactRecord
	// heardAt is when an instance that has no lease was last heard, in epoch nanoseconds. It is 0 if it has one.
	heardAt int64
	removed bool
	// stored is set once some version of the record is on disk.
	stored bool
	// silent says that its lease is in doubt, which proxies must go on being told after a restart.
	silent bool
	// batch is the write that will bring the disk up to date, or nil if it is.
	batch *batch
}

// Open reads and checks the store in dir, creating both if need be. Give it to registry.New as the Committer,
// then call Restore.
func Open(dir string, opts Options) (*Store, error) {
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	opts.Retention = cmp.Or(opts.Retention, 5*time.Minute)
	opts.HungAfter = cmp.Or(opts.HungAfter, 5*time.Second)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	path, mark := filepath.Join(dir, FileName), readMarker(dir)
	db, found, err := openFile(path, mark)
	if err != nil {
		return nil, explain(path, err)
	}
	if !mark.present {
		found.ServedUntil = time.Time{}
	}
	s := &Store{
		opts: opts, path: path, db: db, marker: mark, found: found.state, opened: time.Now(),
		wake: make(chan struct{}, 1), stop: make(chan struct{}), unfollow: func() {},
		rows: make(map[registry.Key]*row, len(found.rows)), next: newBatch(),
		failing: make(chan struct{}), hung: make(chan struct{}),
	}
	if err := s.safeguard(found.headerDamaged); err != nil {
		return nil, explain(path, errors.Join(err, db.Close()))
	}
	s.health.Bytes = s.fileSize()
	for _, r := range found.rows {
		// JSON spells all invalid UTF-8 alike, so two ids can come back as one.
		if twin := s.rows[r.record.Key]; twin != nil {
			s.remove(twin)
		}
		s.rows[r.record.Key], s.lastID, r.stored = r, r.id, true
	}
	return s, nil
}

func explain(path string, err error) error {
	switch {
	case errors.Is(err, ErrInUse):
		return fmt.Errorf("data directory %s is %w: stop that server, or choose another --data-dir", filepath.Dir(path), err)
	case errors.Is(err, ErrDamaged):
		return fmt.Errorf("%s is %w. It has not been changed. Move it away to start empty: instances will register again, but overrides are lost", path, err)
	case errors.Is(err, ErrNewerFormat):
		return fmt.Errorf("%s was %w. It has not been changed. Run that release, or choose another --data-dir", path, err)
	default:
		return fmt.Errorf("cannot open the store %s: %w", path, err)
	}
}

// Close writes what is queued and releases the directory. Its error says if changes are lost. Call it once.
func (s *Store) Close() error {
	s.unfollow()
	s.mu.Lock()
	s.closed = true
	s.mu.Unlock()
	close(s.stop)
	s.writer.Wait()
	var lost error
	if health := s.Health(); health.Pending > 0 {
		lost = fmt.Errorf("changes to %d instances were never stored, and are lost: %w", health.Pending, health.Err)
	}
	return errors.Join(lost, s.file.Close(), s.db.Close())
}

package store

import (
	"context"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

// maxEnded bounds the tombstones under a flood of cancels.
const maxEnded = 100_000

// batch is a group of rows that are written together.
type batch struct {
	rows []*row
	// proposed holds changes that apply only if this write succeeds. Nothing else remembers them,
	// so one that is refused cannot surface later.
	proposed map[*row]registry.Record

	done chan struct{}
	// err is the outcome of the whole batch. urgentErr is that of its proposals and ended leases, which are
	// tried alone if the whole fails.
	err, urgentErr error
}

func newBatch() *batch {
	return &batch{proposed: map[*row]registry.Record{}, done: make(chan struct{})}
}

// ending is a row's place in the queue for pruning.
type ending struct {
	row *row
	at  time.Time
}

// Commit returns once the record is on disk. It returns the fault at once for a registration while writes are
// failing, and for any change while one is hung.
func (s *Store) Commit(ctx context.Context, record registry.Record, _ registry.Origin) error {
	write, giveUp, err := s.enqueue(record)
	if write == nil {
		return err
	}
	select {
	case <-write.done:
		if giveUp == nil {
			return write.urgentErr
		}
		return write.err
	case <-giveUp:
		return errFailing
	case <-ctx.Done():
		return ctx.Err()
	}
}

// enqueue returns the write to wait for, if there is one, and when to stop waiting.
func (s *Store) enqueue(record registry.Record) (write *batch, giveUp <-chan struct{}, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, nil, errClosed
	}
	if wait.Closed(s.hung) {
		return nil, nil, s.health.Err
	}
	r := s.rows[record.Key]
	if r == nil {
		return nil, nil, nil // the lease has ended since, and even its tombstone is gone
	}
	// A registration or cancel has come through the feed already.
	if registry.Merge(r.record, record).Same(r.record) {
		if r.batch == nil || !r.endsStoredLease() {
			return r.batch, s.failing, nil
		}
		wait.Wake(s.wake)
		return r.batch, s.hung, nil
	}
	// An override or an edit has not. It cannot give up on a hung write, which may yet store it.
	s.next.proposed[r] = registry.Merge(s.next.proposed[r], record)
	s.queue(r)
	wait.Wake(s.wake)
	return r.batch, nil, nil
}

// endsStoredLease reports whether a restart would bring the instance back if the row were not written.
func (r *row) endsStoredLease() bool { return r.stored && (r.removed || !r.record.Live()) }

// follow queues a change that the registry has applied.
func (s *Store) follow(event registry.Event) {
	if !event.ChangesRecord() {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.rows[event.Record.Key]
	if r == nil {
		s.lastID++
		r = &row{id: s.lastID}
		s.rows[event.Record.Key] = r
	}
	// The feed has the last word on whether a lease is live, since the registry can withdraw an expiry. The row
	// adds what is committed but not yet applied, and the instance that the registry's tombstones leave out.
	known := registry.Record{Override: r.record.Override, Edits: r.record.Edits}
	if r.record.Registration.Version == event.Record.Registration.Version {
		known.Registration = r.record.Registration
	}
	if record := registry.Merge(event.Record, known); !record.Same(r.record) || record.Live() != r.record.Live() {
		s.update(r, record)
		s.queue(r)
	}
}

func (s *Store) update(r *row, record registry.Record) {
	r.record = record
	if !record.Live() {
		r.endings++
		s.ended = append(s.ended, ending{r, time.Now()})
	}
}

func (s *Store) queue(r *row) {
	if r.batch == s.next {
		return
	}
	r.batch = s.next
	s.next.rows = append(s.next.rows, r)
	s.wakeWriter()
}

// wakeWriter leaves a failing disk to the next round of chores, or the next urgent change.
func (s *Store) wakeWriter() {
	if s.health.Err == nil && len(s.next.rows) > 0 {
		wait.Wake(s.wake)
	}
}

func (s *Store) remove(r *row) {
	delete(s.rows, r.record.Key)
	r.removed = true
	s.queue(r)
}

func (s *Store) prune() {
	for len(s.ended) > 0 && (time.Since(s.ended[0].at) >= s.opts.Retention || len(s.ended) > maxEnded) {
		r := s.ended[0].row
		if r.endings--; r.endings == 0 && !r.record.Live() {
			s.remove(r)
		}
		s.ended[0] = ending{}
		s.ended = s.ended[1:]
	}
}

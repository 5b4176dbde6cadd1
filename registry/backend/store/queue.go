package store

import (
	"context"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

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
	if held := r.record.Expand(); registry.Merge(held, record).Same(held) {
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
func (r *row) endsStoredLease() bool { return r.stored && (r.removed || r.heardAt != 0) }

// follow queues a change that the registry has applied.
func (s *Store) follow(event registry.Event) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := s.rows[event.Key]
	if r == nil {
		s.lastID++
		r = &row{id: s.lastID}
		s.rows[event.Key] = r
	}
	// The row may hold a change that is committed but not yet applied, and the instance that a tombstone leaves out.
	held := r.record.Expand()
	record, heardAt := registry.Merge(event.Record, held), int64(0)
	if event.After == nil {
		heardAt = event.At.Add(-event.Ago).UnixNano()
	}
	silent := event.After != nil && event.After.InDoubt()
	if !record.Same(held) || (heardAt == 0) != (r.heardAt == 0) || silent != r.silent {
		r.record, r.heardAt, r.silent = record.Compact(), heardAt, silent
		s.queue(r)
	}
}

// forget removes a record that the registry has dropped.
func (s *Store) forget(key registry.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.rows[key]; r != nil {
		s.remove(r)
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

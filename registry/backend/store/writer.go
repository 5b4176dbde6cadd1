package store

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

const (
	// chorePeriod is how often failed writes are retried.
	chorePeriod = time.Second
	// alivePeriod is how often an idle node records that it is running.
	alivePeriod = 30 * time.Second
	// maxTransaction bounds a transaction's memory, and the work wasted on a disk that is still full.
	maxTransaction = 2048
	// smallTransaction is the bound on a full disk, where the pages that a transaction copies must fit in the reserve.
	smallTransaction = 32
)

// write is the only goroutine that writes to the file.
func (s *Store) write() {
	chores := time.NewTicker(chorePeriod)
	defer chores.Stop()
	lastWrite := time.Now()
	for {
		due := false
		select {
		case <-s.stop:
			s.flush(true)
			return
		case <-s.wake:
			runtime.Gosched() // requests that are ready to run join this write, rather than wait for the next
		case <-chores.C:
			releasePages(s.db)
			due = s.marker.isFailing() || time.Since(lastWrite) >= alivePeriod
		}
		if s.flush(due) {
			lastWrite = time.Now()
		}
	}
}

// flush writes the queued rows and answers those who wait for them. It reports whether it tried to write.
func (s *Store) flush(evenIfEmpty bool) bool {
	s.mu.Lock()
	b, stopping := s.next, s.closed
	if len(b.rows) == 0 && !evenIfEmpty {
		s.mu.Unlock()
		return false
	}
	s.next = newBatch()
	applied, proposed, urgent := make([]row, 0, len(b.rows)), []row(nil), map[*row]bool{}
	for _, r := range b.rows {
		if change, ok := b.proposed[r]; ok {
			proposed, urgent[r] = append(proposed, row{id: r.id, removed: r.removed, heardAt: r.heardAt, silent: r.silent, record: r.merged(change)}), true
			continue
		}
		if applied = append(applied, *r); r.endsStoredLease() {
			urgent[r] = true
		}
	}
	s.mu.Unlock()

	now, stopWatching := s.state(), s.watchForHang()
	b.err = s.writeBatch(applied, proposed, now, stopping)
	if b.err != nil && len(urgent) > 0 {
		ended := slices.DeleteFunc(applied, func(r row) bool { return !r.endsStoredLease() })
		b.urgentErr = s.writeBatch(ended, proposed, now, true)
	}
	size := s.fileSize()
	stopWatching()
	// The write that ends a fault lacks what was acknowledged during it, so the marker returns with the next.
	// One that cannot be changed now is tried again then, too.
	_ = s.marker.setFailing(b.err != nil || s.Health().Err != nil)
	s.settle(b, urgent, time.Since(now.Alive), size)
	close(b.done)
	return true
}

func (r *row) merged(change registry.Record) registry.CompactRecord {
	return registry.Merge(r.record.Expand(), change).Compact()
}

// writeBatch puts the proposals in its last transaction, so that they are on disk only if it succeeds.
func (s *Store) writeBatch(applied, proposed []row, now state, urgent bool) (err error) {
	limit := maxTransaction
	if urgent || s.reserve.short != nil {
		limit = smallTransaction
	}
	for ; err == nil && len(applied) > limit; applied = applied[limit:] {
		err = s.writeRows(applied[:limit], now, urgent)
	}
	if err == nil {
		err = s.writeRows(append(applied, proposed...), now, urgent)
	}
	if err == nil && len(proposed) > 0 {
		err = s.file.Sync() // no client would send these again, so the second header must outlast a power cut too
	}
	if err != nil {
		return fmt.Errorf("cannot write to the data directory: %w", err)
	}
	return nil
}

// state keeps the last life's ServedUntil through a short one, which not every client has fetched from.
func (s *Store) state() state {
	now := time.Now()
	if now.Sub(s.opened) < s.opts.Retention {
		return state{Alive: now, ServedUntil: s.found.ServedUntil}
	}
	return state{Alive: now, ServedUntil: now}
}

// settle takes in a batch's outcome. Each row that was not written is queued again as it was without its proposal,
// which also overwrites a proposal that reached the file before the sync failed.
func (s *Store) settle(b *batch, urgent map[*row]bool, took time.Duration, size int64) {
	s.mu.Lock()
	log := s.setFault(b.err)
	if wait.Closed(s.hung) {
		s.hung = make(chan struct{})
	}
	s.health.Bytes = size
	s.health.WriteTime += took
	if b.err == nil {
		s.health.Writes++
	} else {
		s.health.Failures++
	}
	for _, r := range b.rows {
		if written := b.err == nil || urgent[r] && b.urgentErr == nil; !written {
			s.queue(r)
			continue
		}
		if change, ok := b.proposed[r]; ok && !r.removed {
			r.record = r.merged(change)
		}
		if r.stored = true; r.batch == b {
			r.batch = nil
			r.dropCancelledInstance()
		}
	}
	s.wakeWriter()
	s.mu.Unlock()
	log()
}

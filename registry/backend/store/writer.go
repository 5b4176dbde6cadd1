package store

import (
	"fmt"
	"runtime"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

const (
	// chorePeriod is how often tombstones are pruned and failed writes retried.
	chorePeriod = time.Second
	// alivePeriod is how often an idle node records that it is running.
	alivePeriod = 30 * time.Second
	// maxTransaction bounds a transaction's memory, and the work wasted on a disk that is still full.
	maxTransaction = 2048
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
			s.mu.Lock()
			s.prune()
			s.mu.Unlock()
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
	b := s.next
	if len(b.rows) == 0 && !evenIfEmpty {
		s.mu.Unlock()
		return false
	}
	s.next = newBatch()
	applied, proposed := make([]row, 0, len(b.rows)), []row(nil)
	for _, r := range b.rows {
		if change, ok := b.proposed[r]; ok {
			proposed = append(proposed, row{id: r.id, removed: r.removed, record: registry.Merge(r.record, change)})
		} else {
			applied = append(applied, *r)
		}
	}
	s.mu.Unlock()

	now, written, stopWatching := s.state(), 0, s.watchForHang()
	for b.err == nil && len(applied)-written > maxTransaction {
		if b.err = s.writeRows(applied[written:written+maxTransaction], now); b.err == nil {
			written += maxTransaction
		}
	}
	if b.err == nil {
		// Proposals go in the last transaction, so that they are on disk only if the whole batch succeeds.
		b.err = s.writeRows(append(applied[written:], proposed...), now)
	}
	size := s.fileSize()
	stopWatching()
	if b.err != nil {
		b.err = fmt.Errorf("cannot write to the data directory: %w", b.err)
	}
	// The write that ends a fault lacks what was acknowledged during it, so the marker returns with the next.
	// One that cannot be changed now is tried again then, too.
	_ = s.marker.setFailing(b.err != nil || s.Health().Err != nil)
	s.settle(b, time.Since(now.Alive), size)
	close(b.done)
	return true
}

// state keeps the last life's ServedUntil through a short one, which not every client has fetched from.
func (s *Store) state() state {
	now := time.Now()
	if now.Sub(s.opened) < s.opts.Retention {
		return state{Alive: now, ServedUntil: s.found.ServedUntil}
	}
	return state{Alive: now, ServedUntil: now}
}

// settle takes in a batch's outcome. After a failure every row is queued again as it was without its proposal,
// which also overwrites a proposal that reached the file before the sync failed.
func (s *Store) settle(b *batch, took time.Duration, size int64) {
	s.mu.Lock()
	log := s.setFault(b.err)
	s.health.Bytes = size
	s.health.WriteTime += took
	if b.err == nil {
		s.health.Writes++
		for r, change := range b.proposed {
			if !r.removed {
				s.update(r, registry.Merge(r.record, change))
			}
		}
	} else {
		s.health.Failures++
	}
	for _, r := range b.rows {
		if b.err != nil {
			s.queue(r)
		} else if r.batch == b {
			r.batch = nil
		}
	}
	s.wakeWriter()
	s.mu.Unlock()
	log()
}

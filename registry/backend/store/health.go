package store

import (
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry"
)

// Health is the store at one moment.
type Health = registry.StoreHealth

// Health reports whether changes are reaching the disk, without touching it.
func (s *Store) Health() Health {
	s.mu.Lock()
	defer s.mu.Unlock()
	health := s.health
	health.Records, health.Pending = len(s.rows), len(s.next.rows)
	return health
}

// setFault records why writes fail, or nil, and returns what to log once the caller has released s.mu.
func (s *Store) setFault(err error) (log func()) {
	before := s.health
	s.health.Err = err
	switch {
	case err != nil && before.Err == nil:
		s.health.FailingSince = time.Now()
		close(s.failing)
		return func() {
			s.opts.Log.Error("the store is failing: registrations are served from memory; an override or a metadata edit is refused unless it can be stored",
				zap.Error(err))
		}
	case err == nil && before.Err != nil:
		s.health.FailingSince, s.failing = time.Time{}, make(chan struct{})
		return func() {
			s.opts.Log.Info("the store has recovered", zap.Duration("failed_for", time.Since(before.FailingSince).Round(time.Millisecond)))
		}
	default:
		return func() {}
	}
}

// watchForHang takes the disk for a failing one if stop is not called in time, since a hung one returns no error.
func (s *Store) watchForHang() (stop func()) {
	reported := make(chan struct{})
	timer := time.AfterFunc(s.opts.HungAfter, func() {
		defer close(reported)
		s.mu.Lock()
		log := s.setFault(fmt.Errorf("a write to the data directory has not finished in %v", s.opts.HungAfter))
		close(s.hung)
		s.mu.Unlock()
		log()
		_ = s.marker.setFailing(true) // last, since it may well hang too
	})
	return func() {
		if !timer.Stop() {
			<-reported
		}
	}
}

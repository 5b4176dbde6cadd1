package store

import (
	"maps"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry"
)

// staleAfter is how far past its duration the downtime may put a lease that is still restored.
const staleAfter = 15 * time.Minute

// Restored says what a start found.
type Restored struct {
	// Instances were given a full lease. Dropped ones have lapsed, because of the Downtime.
	Instances, Dropped int
	Downtime           time.Duration
	// Complete is set if the registry now holds all that it did when it stopped, and that view was trusted.
	// It is not for a new store, after a stop during a warm-up or with writes failing, or with leases dropped.
	Complete bool
	// Vacated is set if a complete store is known to be empty because nothing is running: it has lately seen its last
	// instance go, or been served for long enough that any would have come.
	Vacated bool
}

// ServedUntil is the last time at which clients had been able to fetch for a whole Retention, so that only later
// changes and those just before it belong in deltas. It is zero if the store cannot vouch for one.
func (s *Store) ServedUntil() time.Time { return s.found.ServedUntil }

// Restore fills a new registry from the store, and from then on stores its changes. Call it once, before any other use.
// Tombstones come with their instances, for followers that list recent cancels.
func (s *Store) Restore(reg *registry.Registry) Restored {
	restored := Restored{Complete: s.marker.present}
	if !s.found.Alive.IsZero() {
		restored.Downtime = max(0, s.opened.Sub(s.found.Alive))
	}
	rows := s.rowsByApp()
	for _, r := range rows {
		if r.heardAt == 0 && restored.Downtime-staleAfter > registry.TimingOf(r.record.Registration.Instance).Duration {
			restored.Dropped++
			r.heardAt = s.found.Alive.UnixNano()
			s.queue(r)
		}
		state := registry.State{Record: r.record.Expand(), Liveness: registry.Liveness{Ago: restored.Downtime, Assumed: true, WasSilent: r.silent}}
		if r.heardAt == 0 {
			restored.Instances++
		} else {
			state.Liveness = registry.Liveness{Ago: time.Since(time.Unix(0, r.heardAt)), Lapsed: true}
		}
		r.dropCancelledInstance()
		if err := reg.Adopt(state, registry.Origin{Source: registry.FromStore}); err != nil {
			s.opts.Log.Warn("dropping a stored record", zap.Stringer("instance", state.Key), zap.Error(err))
		}
		if reg.Record(state.Key).Latest().IsZero() {
			s.forget(state.Key)
		}
	}
	if restored.Dropped > 0 {
		restored.Complete = false
		s.SetTrusted(false)
	}
	restored.Vacated = restored.Complete && restored.Instances == 0 && restored.Downtime < staleAfter &&
		(len(rows) > 0 || !s.found.ServedUntil.IsZero())
	stopFeed, stopForgetting := reg.FollowRecords(nil, s.follow), reg.ObserveForgetting(s.forget)
	s.unfollow = func() {
		stopFeed()
		stopForgetting()
	}
	s.writer.Go(s.write)
	return restored
}

// rowsByApp has each follower of a restore fill one app's part of its index at a time, which then stays in the
// processor's cache. The rows need no lock until the writer starts.
func (s *Store) rowsByApp() []*row {
	apps := map[string][]*row{}
	for key, r := range s.rows {
		apps[key.App] = append(apps[key.App], r)
	}
	rows := make([]*row, 0, len(s.rows))
	for _, app := range slices.Sorted(maps.Keys(apps)) {
		rows = append(rows, apps[app]...)
	}
	return rows
}

// dropCancelledInstance saves memory once a cancel is on disk. Only the next start needs the instance, for its deltas.
func (r *row) dropCancelledInstance() {
	if !r.record.Expand().Registered() {
		r.record.Registration.Instance = nil
	}
}

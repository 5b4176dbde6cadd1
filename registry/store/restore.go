package store

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// staleAfter is how far past its duration the downtime may put a lease that is still restored.
const staleAfter = 15 * time.Minute

// Restored says what a start found.
type Restored struct {
	// Instances were given a full lease. Dropped ones were not, because of the Downtime.
	Instances, Dropped int
	Downtime           time.Duration
	// Complete is set if the registry now holds all that it did when it stopped, and that view was trusted.
	// It is not for a new store, after a stop during a warm-up or with writes failing, or with leases dropped.
	Complete bool

	// History holds the last change of each instance that changed within Options.Retention, oldest first.
	History []Change
	// HistoryCovers is how far back no change is missing, up to Options.Retention.
	HistoryCovers time.Duration
}

// Change is a record as it was last changed. An ended one still has its instance, if this node ever knew it.
type Change struct {
	Record registry.Record
	// Age leaves out the time for which the node was down.
	Age time.Duration
}

// Restore fills a new registry from the store, and from then on stores its changes. Call it once.
func (s *Store) Restore(reg *registry.Registry) Restored {
	restored := Restored{Complete: s.marker.present}
	now := s.uptime()
	s.mu.Lock()
	if !s.found.Alive.IsZero() {
		restored.Downtime = max(0, s.opened.Sub(s.found.Alive))
		if !restored.Complete {
			s.historyFrom = now
		}
	}
	restored.HistoryCovers = min(now-s.historyFrom, s.opts.Retention)
	rows := slices.SortedFunc(maps.Values(s.rows), func(a, b *row) int { return cmp.Compare(a.Changed, b.Changed) })
	for _, r := range rows {
		switch {
		case !r.Record.Live():
			s.ended = append(s.ended, ending{r, r.Changed})
		case restored.Downtime-staleAfter > registry.TimingOf(r.Record.Registration.Instance).Duration:
			restored.Dropped++
			s.remove(r)
			continue
		default:
			restored.Instances++
		}
		if age := now - r.Changed; age < s.opts.Retention {
			restored.History = append(restored.History, Change{r.Record, age})
		}
	}
	s.mu.Unlock()

	if restored.Dropped > 0 {
		restored.Complete = false
		s.SetTrusted(false)
	}
	for _, r := range rows {
		if !r.removed {
			reg.Apply(r.Record, registry.Origin{Source: registry.FromStore})
		}
	}
	s.unfollow = reg.Follow(nil, s.follow)
	s.writer.Go(s.write)
	return restored
}

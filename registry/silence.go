package registry

import (
	"maps"
	"time"
)

const (
	// stopPrecision and longestStop keep the number of distinct stops small, however many leases fall silent.
	stopPrecision = 250 * time.Millisecond
	longestStop   = 5 * time.Minute
)

// stop is the period in which a lease's heartbeats stopped: after the last one, and by the time the next was due.
type stop struct{ from, to time.Duration }

func stopOf(l *lease) stop {
	from := l.renewed.Truncate(stopPrecision)
	late := l.timing.Interval / 4
	return stop{from, (from + min(l.timing.Interval+late, longestStop)).Truncate(stopPrecision) + stopPrecision}
}

// group counts leases that fell silent together, and those of them that had been renewing.
type group struct{ leases, renewed int }

// silences remembers when leases stopped, even those that have since come back or been evicted.
type silences map[stop]silence

type silence struct {
	group
	noticed time.Duration
}

func (s silences) add(l *lease, now time.Duration) {
	at := stopOf(l)
	counted := s[at]
	counted.leases, counted.noticed = counted.leases+1, now
	if l.beating {
		counted.renewed++
	}
	s[at] = counted
}

// groupOf counts the leases, l among them, that one event may have stopped along with l.
func (s silences) groupOf(l *lease) (g group) {
	own := stopOf(l)
	for other, counted := range s {
		if other.from <= own.to && own.from <= other.to {
			g.leases, g.renewed = g.leases+counted.leases, g.renewed+counted.renewed
		}
	}
	return g
}

func (s silences) forgetBefore(at time.Duration) {
	maps.DeleteFunc(s, func(_ stop, counted silence) bool { return counted.noticed < at })
}

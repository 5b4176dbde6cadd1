package traffic

import (
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// slotLength makes a window cover the last 30 to 60 seconds. Slots follow the clock, so nodes' windows agree.
const slotLength = 30 * time.Second

// window is the recent part of some counts.
type window struct{ previous, current slot }

// slot holds Counts in a quarter of their size while nothing fails, since there are two for each edge and instance.
type slot struct {
	succeeded, encrypted uint32
	latency              buckets
	failures             *struct{ calls, attempts Failures }
	// waited is the time that attempts spent with no answer.
	waited      time.Duration
	first, last time.Time
	reports     int
}

// buckets is a Latency for a short time.
type buckets [len(Latency{})]uint32

func (b *buckets) add(l *Latency) {
	for i, n := range l {
		b[i] += uint32(n)
	}
}

func (b *buckets) wide() (l Latency) {
	for i, n := range b {
		l[i] = uint64(n)
	}
	return l
}

func (s *slot) add(c *Counts) {
	s.succeeded, s.encrypted = s.succeeded+uint32(c.Succeeded), s.encrypted+uint32(c.Encrypted)
	if s.latency.add(&c.Latency); c.Failed == (Failures{}) && c.FailedAttempts == (Failures{}) {
		return
	}
	if s.failures == nil {
		s.failures = new(struct{ calls, attempts Failures })
	}
	s.failures.calls.add(&c.Failed)
	s.failures.attempts.add(&c.FailedAttempts)
}

func (s *slot) counts() Counts {
	c := Counts{Succeeded: uint64(s.succeeded), Encrypted: uint64(s.encrypted), Latency: s.latency.wide()}
	if s.failures != nil {
		c.Failed, c.FailedAttempts = s.failures.calls, s.failures.attempts
	}
	return c
}

// add takes the samples of one report at one and the same time.
func (w *window) add(now time.Time, counts *Counts, waited time.Duration) {
	if !w.current.last.Equal(now) {
		if !now.Truncate(slotLength).Equal(w.current.last.Truncate(slotLength)) {
			w.previous, w.current = w.current, slot{first: now}
		}
		w.current.last = now
		w.current.reports++
	}
	w.current.add(counts)
	w.current.waited += waited
}

func (w *window) last() time.Time { return w.current.last }

func (w *window) read(now time.Time) (r reading) {
	start := now.Truncate(slotLength).Add(-slotLength)
	for _, s := range []*slot{&w.current, &w.previous} {
		if !s.last.Before(start) {
			reports := r.Reports + s.reports
			r.merge(reading{s.counts(), s.waited, now.Sub(s.first), now.Sub(s.last), s.reports})
			r.Reports = reports
		}
	}
	return r
}

// reading is what some windows hold. It has ages in place of times, so nodes' clocks need not agree.
type reading struct {
	Counts
	Waited time.Duration `json:"waited,omitempty"`
	// Oldest and Newest are the ages of its reports, and Reports is the most that went into one window.
	Oldest  time.Duration `json:"oldest"`
	Newest  time.Duration `json:"newest"`
	Reports int           `json:"reports"`
}

func (r *reading) merge(other reading) {
	if r.Reports == 0 {
		*r = other
	} else if other.Reports > 0 {
		r.add(&other.Counts)
		r.Waited += other.Waited
		r.Oldest, r.Newest, r.Reports = max(r.Oldest, other.Oldest), min(r.Newest, other.Newest), max(r.Reports, other.Reports)
	}
}

// span is the time that the counts cover: from one gap before the first report until the last, or until now if the
// next is overdue. That gives one steady proxy's rate exactly, and a large fleet's too.
func (r *reading) span() time.Duration {
	between, gap := r.Oldest-r.Newest, snapshot.ReportInterval
	if r.Reports > 1 {
		gap = min(gap, between/time.Duration(r.Reports-1))
	}
	return max(between+gap+max(r.Newest-snapshot.ReportInterval, 0), snapshot.ReportInterval)
}

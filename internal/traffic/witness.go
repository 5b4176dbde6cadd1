package traffic

import (
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

const (
	// maxWitnesses keeps a sample of the proxies that call an instance: those that reported last.
	maxWitnesses = 8
	witnessLife  = 30 * time.Second
	// enoughCalls is how many successes a witness gathers before it lets newer ones replace them.
	enoughCalls = 20
)

// testimony is what one proxy has seen of one instance.
type testimony struct {
	Succeeded uint32 `json:"succeeded,omitempty"`
	// Failed leaves out what is not the instance's doing, and failed connections, which checks settle sooner.
	Failed uint32 `json:"failed,omitempty"`
	// Waiting counts the ticks of attempts with no answer. Those of gRPC are left out, since they may be streams.
	Waiting uint32  `json:"waiting,omitempty"`
	Latency buckets `json:"latency,omitzero"`
}

func (t *testimony) add(sample *snapshot.Sample, counts *Counts) {
	failed := &counts.FailedAttempts
	t.Succeeded += uint32(counts.Succeeded)
	t.Failed += uint32(failed.Total() - failed[Refused] - failed[Overloaded] - failed[NoEndpoint])
	if t.Latency.add(&counts.Latency); sample.Name == snapshot.WaitingStat {
		t.Waiting += uint32(sample.Count)
	}
}

func (t *testimony) merge(other *testimony) {
	t.Succeeded, t.Failed, t.Waiting = t.Succeeded+other.Succeeded, t.Failed+other.Failed, t.Waiting+other.Waiting
	for i, n := range other.Latency {
		t.Latency[i] += n
	}
}

func (t *testimony) isFailing() bool { return t.Failed > 0 && t.Failed >= t.Succeeded }

// isSound is what siblings must be for an instance to stand out.
func (t *testimony) isSound() bool { return t.Succeeded > 0 && t.Failed <= t.Succeeded/9 }

func (t *testimony) isHanging() bool { return t.Waiting > 0 && t.Succeeded == 0 }

func (t *testimony) agreesWith(other *testimony) bool {
	if t.Succeeded <= t.Failed || other.Succeeded <= other.Failed {
		return t.Succeeded <= t.Failed && other.Succeeded <= other.Failed
	}
	ours, ourLimit := t.Latency.bucketAt(0.25)
	theirs, theirLimit := other.Latency.bucketAt(0.25)
	return max(ours, theirs) < slowFloor || min(ours, theirs) >= slowFloor && max(ours, theirs) <= min(ourLimit, theirLimit)
}

// voice tells a proxy and its app from others, in the same way on every node.
type voice struct {
	Proxy  uint64 `json:"proxy,string"`
	Caller uint64 `json:"caller,string"`
}

// witness is a proxy's latest testimony. It spans several reports while they agree, so rare calls add up.
type witness struct {
	testimony
	voice
	since, last time.Time
}

func (i *instance) hear(from voice, said *testimony, now time.Time) {
	if said.Succeeded+said.Failed+said.Waiting == 0 {
		return
	}
	at := slices.IndexFunc(i.witnesses, func(w witness) bool { return w.voice == from })
	if at < 0 && len(i.witnesses) < maxWitnesses {
		at, i.witnesses = len(i.witnesses), append(i.witnesses, witness{})
	} else if at < 0 {
		at = 0
		for j := range i.witnesses {
			if i.witnesses[j].last.Before(i.witnesses[at].last) {
				at = j
			}
		}
	}
	w := &i.witnesses[at]
	if w.voice != from || now.Sub(w.last) > witnessLife || !said.agreesWith(&w.testimony) {
		*w = witness{voice: from, since: now}
	} else if w.Succeeded >= enoughCalls {
		w.testimony = testimony{}
	}
	w.merge(said)
	w.last = now
	i.note(&w.testimony, now)
}

// signs let a survey pass over an instance without reading its witnesses.
type signs struct {
	// accused is when a witness last found it failing or hanging.
	accused time.Time
	// quick is what the latest witness's quickest quarter of calls took at most.
	quick time.Duration
	// slow is the most that any such quarter took at least, of those seen until slowSeen.
	slow     time.Duration
	slowSeen time.Time
}

func (s *signs) note(t *testimony, now time.Time) {
	if t.isFailing() || t.isHanging() {
		s.accused = now
	}
	if lower, upper := t.Latency.bucketAt(0.25); t.Latency.total() > 0 {
		if s.quick = upper; lower >= s.slow || now.Sub(s.slowSeen) > witnessLife {
			s.slow, s.slowSeen = lower, now
		}
	}
}

// statement is a witness as nodes pass it on.
type statement struct {
	testimony
	voice
	// Oldest and Newest are the ages of its reports.
	Oldest time.Duration `json:"oldest"`
	Newest time.Duration `json:"newest"`
}

func (i *instance) statements(now time.Time) func(func(statement) bool) {
	return func(yield func(statement) bool) {
		for j := range i.witnesses {
			w := &i.witnesses[j]
			if age := now.Sub(w.last); age <= witnessLife && !yield(statement{w.testimony, w.voice, now.Sub(w.since), age}) {
				return
			}
		}
	}
}

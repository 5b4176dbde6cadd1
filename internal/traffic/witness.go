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
	Succeeded uint64 `json:"succeeded,omitempty"`
	// Failed leaves out what is not the instance's doing, and failed connections, which checks settle sooner.
	Failed uint64 `json:"failed,omitempty"`
	// Waiting counts the ticks of attempts with no answer. Those of gRPC are left out, since they may be streams.
	Waiting uint64  `json:"waiting,omitempty"`
	Latency Latency `json:"latency,omitzero"`

	about *instance
}

func (t *testimony) add(sample *snapshot.Sample, counts *Counts) {
	failed := &counts.FailedAttempts
	seen := testimony{Succeeded: counts.Succeeded, Failed: failed.Total() - failed[Refused] - failed[Overloaded] - failed[NoEndpoint], Latency: counts.Latency}
	if sample.Name == snapshot.WaitingStat {
		seen.Waiting = sample.Count
	}
	t.merge(&seen)
}

func (t *testimony) merge(other *testimony) {
	t.Succeeded, t.Failed, t.Waiting = t.Succeeded+other.Succeeded, t.Failed+other.Failed, t.Waiting+other.Waiting
	for i, n := range other.Latency {
		t.Latency[i] += n
	}
}

func (t *testimony) isFailing() bool { return t.Failed > 0 && t.Failed >= t.Succeeded }

func (t *testimony) isHanging() bool { return t.Waiting > 0 && t.Succeeded == 0 }

func (t *testimony) agreesWith(other *testimony) bool {
	if t.Succeeded <= t.Failed || other.Succeeded <= other.Failed {
		return t.Succeeded <= t.Failed && other.Succeeded <= other.Failed
	}
	ours, ourLimit := t.Latency.bucketAt(0.25)
	theirs, theirLimit := other.Latency.bucketAt(0.25)
	return max(ours, theirs) < slowFloor || min(ours, theirs) >= slowFloor && max(ours, theirs) <= min(ourLimit, theirLimit)
}

// witness is a proxy's latest testimony. It spans several reports while they agree, so rare calls add up.
type witness struct {
	testimony
	proxy       uint64
	since, last time.Time
}

func (i *instance) hear(proxy uint64, said *testimony, now time.Time) {
	if said.Succeeded+said.Failed+said.Waiting == 0 {
		return
	}
	at := slices.IndexFunc(i.witnesses, func(w witness) bool { return w.proxy == proxy })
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
	if w.proxy != proxy || now.Sub(w.last) > witnessLife || !said.agreesWith(&w.testimony) {
		*w = witness{proxy: proxy, since: now}
	} else if w.Succeeded >= enoughCalls {
		w.testimony = testimony{}
	}
	w.merge(said)
	w.last = now
}

// statement is a witness as nodes pass it on.
type statement struct {
	testimony
	Proxy uint64 `json:"proxy,string"`
	// Oldest and Newest are the ages of its reports.
	Oldest time.Duration `json:"oldest"`
	Newest time.Duration `json:"newest"`
}

func (i *instance) statements(now time.Time) func(func(statement) bool) {
	return func(yield func(statement) bool) {
		for j := range i.witnesses {
			w := &i.witnesses[j]
			if age := now.Sub(w.last); age <= witnessLife && !yield(statement{w.testimony, w.proxy, now.Sub(w.since), age}) {
				return
			}
		}
	}
}

package etcd

import (
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// maxReportBeats keeps a report to 128 KiB.
const maxReportBeats = 8000

// heard is what this node knows at first hand: when each live instance last called it.
// Its lock is taken under the registry's.
type heard struct {
	mu         sync.Mutex
	at         map[registry.Key]time.Time
	unreported map[registry.Key]struct{}
}

// call is the last time that an instance called this node.
type call struct {
	key registry.Key
	at  time.Time
}

func newHeard() *heard {
	return &heard{at: map[registry.Key]time.Time{}, unreported: map[registry.Key]struct{}{}}
}

func (h *heard) heartbeat(key registry.Key) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.at[key], h.unreported[key] = time.Now(), struct{}{}
}

// registration needs no report, since the record itself starts a lease on every node.
func (h *heard) registration(key registry.Key) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.at[key] = time.Now()
}

// reportAgain is for a call that another node has shown itself to have missed.
func (h *heard) reportAgain(key registry.Key) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, called := h.at[key]; called {
		h.unreported[key] = struct{}{}
	}
}

func (h *heard) forget(key registry.Key) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.at, key)
	delete(h.unreported, key)
}

// hearing reports whether a live instance has called within its lease duration.
func (h *heard) hearing(ours registry.State) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	at, called := h.at[ours.Key]
	return called && !ours.Lapsed && time.Since(at) < registry.TimingOf(ours.Registration.Instance).Duration
}

// toReport returns one report's worth of calls, and whether they are all.
func (h *heard) toReport() (calls []call, all bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key := range h.unreported {
		if len(calls) == maxReportBeats {
			return calls, false
		}
		calls = append(calls, call{key, h.at[key]})
	}
	return calls, true
}

func (h *heard) reported(calls []call) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, c := range calls {
		if h.at[c.key].Equal(c.at) {
			delete(h.unreported, c.key)
		}
	}
}

func (h *heard) since(cutoff time.Time) []call {
	h.mu.Lock()
	defer h.mu.Unlock()
	var calls []call
	for key, at := range h.at {
		if at.After(cutoff) {
			calls = append(calls, call{key, at})
		}
	}
	return calls
}

func pack(calls []call) beats {
	packed, now := make(beats, 0, len(calls)*beatSize), time.Now()
	for _, c := range calls {
		packed = packed.add(c.key, now.Sub(c.at))
	}
	return packed
}

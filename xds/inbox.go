package xds

import (
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// inbox carries changes from the source to a stream's writer. It never blocks the source, and holds each
// resource once however far the writer falls behind.
type inbox struct {
	signal chan struct{}

	mu      sync.Mutex
	changes map[snapshot.Ref]time.Time
	// taken is the writer's, and becomes changes again so that a push allocates no map.
	taken map[snapshot.Ref]time.Time
}

func (in *inbox) put(ref snapshot.Ref, at time.Time) {
	in.mu.Lock()
	if in.changes == nil {
		in.changes = map[snapshot.Ref]time.Time{}
	}
	if _, waiting := in.changes[ref]; !waiting {
		in.changes[ref] = at
	}
	in.mu.Unlock()
	in.wake()
}

func (in *inbox) wake() {
	select {
	case in.signal <- struct{}{}:
	default:
	}
}

// take returns what has changed, and since when. The result is valid until the next call.
func (in *inbox) take() map[snapshot.Ref]time.Time {
	// Walking a map costs its greatest size ever, so one that a burst has grown is let go.
	if len(in.taken) > 8 {
		in.taken = nil
	}
	clear(in.taken)
	in.mu.Lock()
	defer in.mu.Unlock()
	in.changes, in.taken = in.taken, in.changes
	return in.taken
}

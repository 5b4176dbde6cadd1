package catalog

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// Each silencePace, proxies hear of one service's silences, and of one more for each silenceBacklog that waits.
const (
	silencePace    = 4 * time.Millisecond
	silenceBacklog = 1000
)

// silences queues the services in which leases have only fallen silent or resumed. An outage does that to thousands
// a second, and a push for each would keep every other change waiting. What a view reads is never behind.
type silences struct {
	filled chan struct{}

	mu    sync.Mutex
	order []string
	since map[string]time.Time
}

func (q *silences) add(service string, at time.Time) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, queued := q.since[service]; !queued {
		q.order, q.since[service] = append(q.order, service), at
		wait.Wake(q.filled)
	}
}

// announce tells the watches of one turn's services.
func (q *silences) announce(to *watches) {
	q.mu.Lock()
	defer q.mu.Unlock()
	turn := min(1+len(q.order)/silenceBacklog, len(q.order))
	for _, service := range q.order[:turn] {
		to.notifyAssignments(service, q.since[service])
		delete(q.since, service)
	}
	if q.order = slices.Delete(q.order, 0, turn); len(q.order) > 0 {
		wait.Wake(q.filled)
	}
}

func (q *silences) run(ctx context.Context, to *watches) {
	for wait.Until(ctx, q.filled) {
		q.announce(to)
		wait.For(ctx, silencePace)
	}
}

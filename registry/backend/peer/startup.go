package peer

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// startup decides when a node has heard enough from its peers to answer reads.
//
// One peer that is serving instances is enough. Failing that, the node takes what each peer has, even one that is
// itself syncing, so that a cluster which starts all at once waits for nobody. Whether that view can be trusted is
// then for the node's own warm-up to say.
type startup struct {
	limit   time.Duration
	source  *readiness.Source
	synced  wait.Milestone
	ended   wait.Milestone
	changed chan struct{}

	mu       sync.Mutex
	peers    int
	answered map[*link]bool
	copying  int
}

func newStartup(peers int, limit time.Duration) *startup {
	return &startup{
		limit: limit, peers: peers, answered: map[*link]bool{},
		synced: wait.NewMilestone(), ended: wait.NewMilestone(), changed: make(chan struct{}, 1),
	}
}

func (s *startup) isSynced() bool { return wait.Closed(s.synced.Reached) }

func (s *startup) markSynced() {
	if !s.isSynced() {
		s.source.Synced()
		s.synced.Reach()
	}
}

// copyFrom runs a transfer from a peer. The wait does not end during one, which would show half of it.
func (s *startup) copyFrom(l *link, transfer func() (serving bool, err error)) error {
	s.mu.Lock()
	s.copying++
	s.mu.Unlock()
	serving, err := transfer()
	if err == nil && serving {
		s.markSynced()
	}
	s.mu.Lock()
	s.copying--
	if err == nil {
		s.answered[l] = true
	}
	s.mu.Unlock()
	wait.Wake(s.changed)
	return err
}

func (s *startup) run(ctx context.Context, log *zap.Logger) {
	deadline, waited := time.After(s.limit), false
	for !s.isSynced() {
		s.mu.Lock()
		silent, copying := s.peers-len(s.answered), s.copying
		s.mu.Unlock()
		if silent == 0 {
			break
		}
		if waited && copying == 0 {
			log.Warn("going on without the peers that have not answered", zap.Int("peers", silent), zap.Duration("waited", s.limit))
			break
		}
		select {
		case <-ctx.Done():
			return
		case <-s.changed:
		case <-deadline:
			waited = true
		}
	}
	s.source.Unconfirmed(readiness.Doubt{})
	s.ended.Reach()
}

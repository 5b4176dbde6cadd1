package peer

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"
)

// startup decides when a node has heard enough from its peers to answer reads.
//
// One peer that is serving instances is enough. Failing that, the node takes what each peer has, even one that is
// itself syncing, so that a cluster which starts all at once waits for nobody. Whether that view can be trusted is
// then for the node's own warm-up to say.
type startup struct {
	wait    time.Duration
	release func()
	vouched chan struct{}
	vouch   func()
	changed chan struct{}

	mu       sync.Mutex
	peers    int
	answered map[*link]bool
	copying  int
}

func newStartup(peers int, wait time.Duration) *startup {
	s := &startup{
		wait: wait, peers: peers, answered: map[*link]bool{},
		vouched: make(chan struct{}), changed: make(chan struct{}, 1),
	}
	s.vouch = sync.OnceFunc(func() { close(s.vouched) })
	return s
}

func (s *startup) isVouched() bool {
	select {
	case <-s.vouched:
		return true
	default:
		return false
	}
}

// copyFrom runs a transfer from a peer. The wait does not end during one, which would show half of it.
func (s *startup) copyFrom(l *link, transfer func() (vouches bool, err error)) error {
	s.mu.Lock()
	s.copying++
	s.mu.Unlock()
	vouches, err := transfer()
	if err == nil && vouches {
		s.vouch()
	}
	s.mu.Lock()
	s.copying--
	if err == nil {
		s.answered[l] = true
	}
	s.mu.Unlock()
	signal(s.changed)
	return err
}

func (s *startup) run(ctx context.Context, log *zap.Logger) {
	deadline, waited := time.After(s.wait), false
	for !s.isVouched() {
		s.mu.Lock()
		silent, copying := s.peers-len(s.answered), s.copying
		s.mu.Unlock()
		if silent == 0 {
			break
		}
		if waited && copying == 0 {
			log.Warn("going on without the peers that have not answered", zap.Int("peers", silent), zap.Duration("waited", s.wait))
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
	s.release()
}

// signal wakes whoever waits on a channel with room for one.
func signal(wake chan<- struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

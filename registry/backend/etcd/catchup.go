package etcd

import (
	"context"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// catchUpLimit is how long a reader waits for an etcd that has only just stopped answering.
const catchUpLimit = time.Second

// CatchUp waits until the registry has every write that any node had acknowledged before the call.
// Where etcd cannot say, it returns all the same: a node that is cut off answers from what it knows.
func (f *Fleet) CatchUp(ctx context.Context) {
	s := f.syncedSession()
	if s == nil {
		return
	}
	select {
	case <-s.rounds.join():
	case <-ctx.Done():
	case <-time.After(catchUpLimit):
	}
}

// rounds lets all the callers that arrive during one read of etcd share the next.
type rounds struct {
	wanted chan struct{}
	mu     sync.Mutex
	next   chan struct{}
}

func (r *rounds) join() <-chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == nil {
		r.next = make(chan struct{})
		r.wanted <- struct{}{}
	}
	return r.next
}

func (r *rounds) begin() (done chan struct{}) {
	r.mu.Lock()
	defer r.mu.Unlock()
	done, r.next = r.next, nil
	return done
}

func (s *session) catchUpReaders(ctx context.Context) error {
	for wait.Until(ctx, s.rounds.wanted) {
		done := s.rounds.begin()
		s.reachHead(ctx)
		close(done)
	}
	return ctx.Err()
}

func (s *session) reachHead(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, catchUpLimit)
	defer cancel()
	// Unlike a transaction, a read is tried again on another member.
	if response, err := s.client.Get(clientv3.WithRequireLeader(ctx), s.keys.head); err == nil && len(response.Kvs) > 0 {
		_ = s.applied.await(ctx, response.Kvs[0].ModRevision)
	}
}

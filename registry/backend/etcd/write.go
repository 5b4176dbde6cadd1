package etcd

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

// A default etcd takes 128 operations and 1.5 MiB in a transaction.
const (
	maxBatchKeys  = 120
	maxBatchBytes = 512 << 10
)

// batch is one transaction: all of it is written, or none if any key has changed since this node last saw it.
type batch struct {
	keys       []registry.Key
	conditions []clientv3.Cmp
	ops        []clientv3.Op
	commits    []*commit
}

// write stores the backlog, one transaction at a time. The busier the node, the larger they are.
func (s *session) write(ctx context.Context) error {
	for limit := maxBatchKeys; ctx.Err() == nil; {
		basis := s.applied.get()
		b := s.nextBatch(limit)
		if len(b.keys) == 0 {
			s.backlog.release(nil)
			limit = maxBatchKeys
			s.idle(ctx)
			continue
		}
		response, err := s.client.txn(ctx, append(b.conditions, s.sameFleet()), append(b.ops, clientv3.OpPut(s.keys.head, ""))...)
		switch {
		case tooLarge(err) && len(b.keys) > 1:
			s.backlog.release(b.keys)
			limit = len(b.keys) / 2
		case tooLarge(err):
			s.log.Error("an instance is too large for etcd's --max-request-bytes, so only this node has its latest state",
				zap.Stringer("instance", b.keys[0]))
			s.backlog.release(nil)
			b.finish(err)
			limit = maxBatchKeys
		case err != nil:
			s.backlog.release(b.keys)
			if ctx.Err() == nil {
				s.noteFault(err)
			}
			wait.For(ctx, reportInterval/5)
		case !response.Succeeded:
			s.backlog.release(b.keys)
			_ = s.applied.await(ctx, basis+1)
		default:
			s.backlog.release(nil)
			b.finish(nil)
			_ = s.applied.await(ctx, response.Header.Revision)
		}
	}
	return ctx.Err()
}

func tooLarge(err error) bool {
	return errors.Is(err, rpctypes.ErrRequestTooLarge) || errors.Is(err, rpctypes.ErrTooManyOps) ||
		status.Code(err) == codes.ResourceExhausted
}

// nextBatch passes over the instances that etcd is up to date on, so it may have no keys.
func (s *session) nextBatch(limit int) batch {
	var b batch
	for size := 0; len(b.keys) < limit && size < maxBatchBytes; {
		key, ok := s.backlog.take()
		if !ok {
			break
		}
		commits, held, ours := s.backlog.awaited(key), s.rows.get(key), s.registry.State(key)
		next := held.join(ours, s.heard.hearing(ours), s.registry.Now())
		for _, c := range commits {
			if c.proposed {
				next = next.merge(c.record)
			}
		}
		if next.same(held.stored) {
			batch{commits: commits}.finish(nil)
			continue
		}
		next.At = s.registry.Now().UTC()
		name, value := s.keys.instance(key), next.encode()
		b.keys, b.commits = append(b.keys, key), append(b.commits, commits...)
		b.conditions, b.ops = append(b.conditions, unchanged(name, held.revision)), append(b.ops, clientv3.OpPut(name, value))
		size += 2*len(name) + len(value)
	}
	return b
}

func (b batch) finish(err error) {
	for _, c := range b.commits {
		c.finish(err)
	}
}

// idle waits for work. With nothing left to store, a node that trusts its view can call a new prefix complete.
func (s *session) idle(ctx context.Context) {
	if !s.whole.Load() && s.trusted.Load() && s.backlog.empty() {
		if _, err := s.client.txn(ctx, []clientv3.Cmp{s.sameFleet()}, clientv3.OpPut(s.keys.complete, "")); err != nil {
			wait.For(ctx, reportInterval/5)
			return
		}
	}
	wait.Until(ctx, s.backlog.wake)
}

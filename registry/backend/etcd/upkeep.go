package etcd

import (
	"context"
	"errors"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

// Every node does this upkeep, and whichever is first spares the others, so none has to be elected.

// deleteStale deletes the instances that ended long ago, and the reports of nodes that are gone.
func (s *session) deleteStale(ctx context.Context) error {
	for wait.For(ctx, s.opts.Retention/10) {
		stale := map[string]int64{}
		for key, ended := range s.rows.endedBefore(time.Now().Add(-s.opts.Retention)) {
			overridden := !ended.Record.Override.Version.IsZero()
			if s.registry.Registered(key) == nil && (!overridden || ended.ended(s.registry.Now()).Ago >= registry.OverrideLife) {
				stale[s.keys.instance(key)] = ended.revision
			}
		}
		for id, gone := range s.roster.forget() {
			stale[s.keys.nodes+id] = gone.revision
			s.registry.ForgetClock(gone.URL)
		}
		s.deleteUnchanged(ctx, stale)
	}
	return ctx.Err()
}

// deleteUnchanged leaves what it fails to delete for the next round.
func (s *session) deleteUnchanged(ctx context.Context, revisions map[string]int64) {
	var deletes []clientv3.Op
	for name, revision := range revisions {
		deletes = append(deletes, clientv3.OpTxn([]clientv3.Cmp{unchanged(name, revision)}, []clientv3.Op{clientv3.OpDelete(name)}, nil))
	}
	for limit := maxBatchKeys; len(deletes) > 0; {
		count := min(limit, len(deletes))
		if _, err := s.client.txn(ctx, []clientv3.Cmp{s.sameFleet()}, deletes[:count]...); err == nil {
			deletes = deletes[count:]
		} else if limit = count / 2; limit == 0 || !tooLarge(err) {
			return
		}
	}
}

// compact drops the revisions that are older than Options.History. By default etcd keeps them until it is full.
func (s *session) compact(ctx context.Context) error {
	for revision := s.applied.get(); s.opts.History > 0 && wait.For(ctx, s.opts.History); revision = s.applied.get() {
		request, cancel := context.WithTimeout(ctx, requestTimeout)
		_, err := s.client.Compact(request, revision)
		cancel()
		switch {
		case errors.Is(err, rpctypes.ErrPermissionDenied):
			s.log.Warn("only etcd's root role may compact it, and it grows until something does: " +
				"run etcd with --auto-compaction-retention=5m, and this server with --etcd-no-compaction")
		case err != nil && ctx.Err() == nil && !errors.Is(err, rpctypes.ErrCompacted):
			s.log.Warn("cannot compact etcd", zap.Error(s.client.explain(err)))
		}
	}
	<-ctx.Done()
	return ctx.Err()
}

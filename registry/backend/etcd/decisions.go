package etcd

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

// decisionRows is what a session has seen of the keys that hold decisions, by name. A session starts with none, so
// whatever a wiped or restored etcd lacks is written again.
type decisionRows struct {
	// changed wakes the writer.
	changed chan struct{}

	mu     sync.Mutex
	byName map[string]decisionRow
}

type decisionRow struct {
	registry.Decision
	revision int64
}

func (s *session) loadDecisions(ctx context.Context, revision int64) error {
	s.decisions = decisionRows{changed: make(chan struct{}, 1), byName: map[string]decisionRow{}}
	response, err := s.client.txn(ctx, nil, clientv3.OpGet(s.keys.decisions, clientv3.WithPrefix(), clientv3.WithRev(revision)))
	if err != nil {
		return err
	}
	for _, kv := range response.Responses[0].GetResponseRange().Kvs {
		s.absorbDecision(kv, false)
	}
	return nil
}

// absorbDecision takes a value that it cannot read for an empty one, which the next write replaces.
func (s *session) absorbDecision(kv *mvccpb.KeyValue, deleted bool) {
	name, found := strings.TrimPrefix(string(kv.Key), s.keys.decisions), decisionRow{}
	if !deleted {
		err := json.Unmarshal(kv.Value, &found.Decision)
		if found.Name, found.revision = name, kv.ModRevision; err == nil {
			_, err = s.registry.Decisions().Adopt(found.Decision)
		}
		if err != nil {
			s.log.Error("cannot use a decision in etcd", zap.ByteString("key", kv.Key), zap.Error(err))
			found.Decision = registry.Decision{}
		}
	}
	s.decisions.mu.Lock()
	defer s.decisions.mu.Unlock()
	s.decisions.byName[name] = found
	wait.Wake(s.decisions.changed)
}

// keepDecisions stores each decision that this node has and etcd lacks, wherever it came from.
func (s *session) keepDecisions(ctx context.Context) error {
	for ctx.Err() == nil {
		changed := s.registry.Decisions().Changed()
		if err := s.storeDecisions(ctx); err != nil {
			wait.For(ctx, reportInterval)
			continue
		}
		select {
		case <-changed:
		case <-s.decisions.changed:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (f *Fleet) commitDecisions(ctx context.Context) error {
	s := f.session.Load()
	if s == nil {
		return errors.New("this node is out of step with etcd")
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.storeDecisions(ctx)
}

// storeDecisions returns once etcd holds every decision of this node's, or one that supersedes it.
func (s *session) storeDecisions(ctx context.Context) error {
	for {
		awaited := s.applied.get() + 1
		conditions, puts := s.unstoredDecisions()
		if len(puts) == 0 {
			return nil
		}
		response, err := s.client.txn(ctx, append(conditions, s.sameFleet()), append(puts, clientv3.OpPut(s.keys.head, ""))...)
		if err != nil {
			return err
		}
		if response.Succeeded {
			awaited = response.Header.Revision
		}
		if err := s.applied.await(ctx, awaited); err != nil {
			return err
		}
	}
}

// unstoredDecisions returns as many as one transaction takes.
func (s *session) unstoredDecisions() (conditions []clientv3.Cmp, puts []clientv3.Op) {
	all, size := s.registry.Decisions().List(""), 0
	s.decisions.mu.Lock()
	defer s.decisions.mu.Unlock()
	for _, ours := range all {
		if held := s.decisions.byName[ours.Name]; ours.Supersedes(held.Decision) && len(puts) < maxBatchKeys && size < maxBatchBytes {
			key, value := s.keys.decisions+ours.Name, encode(ours)
			conditions, puts = append(conditions, unchanged(key, held.revision)), append(puts, clientv3.OpPut(key, value))
			size += 2*len(key) + len(value)
		}
	}
	return conditions, puts
}

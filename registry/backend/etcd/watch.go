package etcd

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry"
)

var fromEtcd = registry.Origin{Source: registry.FromEtcd}

// watch applies every change under the prefix. The client resumes it after a lost connection, unless the
// revisions that it missed have been compacted.
func (s *session) watch(ctx context.Context) error {
	changes := s.client.Watch(clientv3.WithRequireLeader(ctx), s.keys.root, clientv3.WithPrefix(), clientv3.WithRev(s.applied.get()+1))
	for response := range changes {
		if err := response.Err(); err != nil {
			return fmt.Errorf("the watch has ended: %w", err)
		}
		for _, event := range response.Events {
			if string(event.Kv.Key) == s.keys.charter {
				return errReplaced
			}
			s.absorbEvent(event.Kv, event.Type == clientv3.EventTypeDelete)
		}
		if count := len(response.Events); count > 0 {
			s.applied.set(response.Events[count-1].Kv.ModRevision)
		}
	}
	return errors.New("the watch has ended")
}

func (s *session) absorbEvent(kv *mvccpb.KeyValue, deleted bool) {
	switch name := string(kv.Key); {
	case name == s.keys.complete && !deleted:
		s.noteComplete()
	case strings.HasPrefix(name, s.keys.nodes) && deleted:
		s.roster.removed(strings.TrimPrefix(name, s.keys.nodes))
	case strings.HasPrefix(name, s.keys.nodes):
		s.absorbReport(kv)
	case strings.HasPrefix(name, s.keys.instances) && deleted:
		// Nodes delete only tombstones, so a live instance is written again.
		if key, ok := s.keys.parseInstance(kv.Key); ok {
			s.rows.remove(key)
			s.absorbAbsence(key, true)
		}
	case strings.HasPrefix(name, s.keys.instances):
		if key, found, ok := s.decodeInstance(kv); ok {
			s.absorb(key, found, fromEtcd)
		}
	}
}

func (s *session) absorbReport(kv *mvccpb.KeyValue) {
	id := strings.TrimPrefix(string(kv.Key), s.keys.nodes)
	if id == s.id {
		return
	}
	var rep report
	if err := json.Unmarshal(kv.Value, &rep); err != nil {
		s.log.Error("cannot read a node's report in etcd", zap.ByteString("key", kv.Key), zap.Error(err))
		return
	}
	s.renew(rep.Beats)
	s.roster.reported(id, rep, kv.ModRevision)
}

// absorb applies what etcd holds for an instance, and queues a write if this node knows more.
func (s *session) absorb(key registry.Key, found row, origin registry.Origin) {
	// The echo of an operator's change can overtake the reply, and followers need to know whose it was.
	for _, c := range s.backlog.awaited(key) {
		if c.proposed && found.merge(c.record).same(found.stored) {
			s.registry.Apply(c.record, c.origin)
		}
	}
	next, ours := found.stored, s.registry.Record(key)
	if !expired(ours) {
		next = next.join(ours, s.heard.hearing(ours))
	}
	if record := next.effective(); !record.Latest().IsZero() {
		if ours.Live() || !record.Live() {
			s.registry.Apply(record, origin)
		}
		// etcd has the last word on expiry: this withdraws one that never got there, or that has been withdrawn there.
		if record.Live() && s.registry.Get(key) == nil {
			s.registry.Adopt(record, 0, origin)
		}
	}
	if ours.Live() && ours.Registration.Version == found.Record.Registration.Version && found.Record.Live() {
		found.Record.Registration = ours.Registration // one copy in memory, not two
	}
	// The writer must see the row no sooner than the registry, and be woken no sooner than that.
	s.rows.put(key, found)
	if !next.same(found.stored) {
		s.backlog.add(key)
	}
}

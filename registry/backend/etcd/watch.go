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

	"github.com/rollcall-mesh/rollcall/internal/wait"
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
			if string(event.Kv.Key) == s.keys.header {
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
	case name == s.keys.complete && deleted:
		s.whole.Store(false)
		wait.Wake(s.backlog.wake)
	case name == s.keys.complete:
		s.noteComplete()
	case strings.HasPrefix(name, s.keys.decisions):
		s.absorbDecision(kv, deleted)
	case strings.HasPrefix(name, s.keys.nodes) && deleted:
		s.roster.removed(strings.TrimPrefix(name, s.keys.nodes))
	case strings.HasPrefix(name, s.keys.nodes):
		if s.absorbReport(kv) {
			s.confirmed.Reach()
		}
	case strings.HasPrefix(name, s.keys.instances) && deleted:
		// Nodes delete only what has ended, so a live instance is written again.
		if key, ok := s.keys.parseInstance(kv.Key); ok {
			s.rows.remove(key)
			if s.registry.Registered(key) != nil {
				s.backlog.add(key)
			}
		}
	case strings.HasPrefix(name, s.keys.instances):
		if key, found, ok := s.decodeInstance(kv); ok {
			s.absorb(key, found, s.newsOf(key, found), fromEtcd)
		}
	}
}

// absorbReport says whether the report is from another node that is serving.
func (s *session) absorbReport(kv *mvccpb.KeyValue) (serving bool) {
	id := strings.TrimPrefix(string(kv.Key), s.keys.nodes)
	if id == s.id {
		return false
	}
	var rep report
	if err := json.Unmarshal(kv.Value, &rep); err != nil {
		s.log.Error("cannot read a node's report in etcd", zap.ByteString("key", kv.Key), zap.Error(err))
		return false
	}
	s.renew(rep.Beats)
	if s.roster.reported(id, rep, kv.ModRevision) {
		s.registry.CompareClock(rep.URL, rep.ClockReading)
	} else if rep.Left {
		s.registry.ForgetClock(rep.URL)
	}
	s.registry.SetInTouch(rep.URL, true)
	return !rep.Starting
}

// newsOf is what a change to a live row says of its lease.
func (s *session) newsOf(key registry.Key, found row) registry.Liveness {
	switch before := s.rows.get(key); {
	case found.Record.Registration.Version.After(s.registry.Record(key).Registration.Version):
		return registry.Liveness{}
	case !before.live() && found.Record.Registration.Version == s.registry.Record(key).Registration.Version:
		return registry.Liveness{Assumed: true} // its writer is hearing it
	default:
		return registry.Unheard
	}
}

// absorb applies what etcd holds for an instance, with the given news if that is live. It queues a write if this node
// knows more.
func (s *session) absorb(key registry.Key, found row, news registry.Liveness, origin registry.Origin) {
	// The echo of an operator's change can overtake the reply, and followers need to know whose it was.
	for _, c := range s.backlog.awaited(key) {
		if c.proposed && found.merge(c.record).same(found.stored) {
			s.registry.Apply(c.record, c.origin)
		}
	}
	if !found.live() {
		news = found.ended(s.registry.Now())
	}
	if !found.Record.Latest().IsZero() {
		s.adopt(registry.State{Record: found.Record, Liveness: news}, origin)
	}
	if !found.Record.Registered() {
		found.Record.Registration.Instance = nil // a cancel may be kept for a day, and only deltas needed this
	}
	ours := s.registry.State(key)
	hearing := s.heard.hearing(ours)
	if !ours.Lapsed && ours.Registration.Version == found.Record.Registration.Version {
		found.Record.Registration = ours.Registration // one copy in memory, not two
		if !found.Lapsed.IsZero() && hearing {
			s.heard.reportAgain(key)
		} else if !found.Lapsed.IsZero() && (ours.Assumed || ours.Overdue()) {
			s.registry.Lapse(key, origin)
		}
	}
	// The writer must see the row no sooner than the registry, and be woken no sooner than that.
	s.rows.put(key, found)
	// A note is added only when the lease lapses here. Adding it back now would undo its removal.
	if next := found.join(ours, hearing, s.registry.Now()); !next.Record.Same(found.Record) || !found.Lapsed.IsZero() && !next.same(found.stored) {
		s.backlog.add(key)
	}
}

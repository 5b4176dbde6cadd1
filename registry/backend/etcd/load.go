package etcd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"time"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry"
)

const loadPage = 1000

// load reads the whole prefix at one revision, and reconciles the registry with it.
func (s *session) load(ctx context.Context) error {
	began := time.Now()
	revision, reports, err := s.readFleet(ctx)
	if err != nil {
		return err
	}
	if err := s.loadDecisions(ctx, revision); err != nil {
		return err
	}
	var instances []*mvccpb.KeyValue
	for from, more := s.keys.instances, true; more; {
		response, err := s.client.txn(ctx, nil, clientv3.OpGet(from,
			clientv3.WithRange(clientv3.GetPrefixRangeEnd(s.keys.instances)), clientv3.WithRev(revision), clientv3.WithLimit(loadPage)))
		if err != nil {
			return err
		}
		page := response.Responses[0].GetResponseRange()
		if instances, more = append(instances, page.Kvs...), page.More; more {
			from = string(instances[len(instances)-1].Key) + "\x00"
		}
	}

	lost := s.lostWrites(revision, reports, instances)
	if lost {
		s.log.Warn("etcd has been wiped, replaced or restored; storing this node's registry in it", zap.Int("instances", s.registry.Len()))
		// Nodes that start now must wait until that is done.
		if s.trusted.Load() {
			if _, err := s.client.txn(ctx, []clientv3.Cmp{s.sameFleet()}, clientv3.OpDelete(s.keys.complete)); err != nil {
				return err
			}
			s.whole.Store(false)
		}
	}
	if s.servedWithin(reports, overdue) {
		s.confirmed.Reach()
	}
	missing, running := s.rows.all(), s.servedWithin(reports, giveUpAfter)
	for _, kv := range instances {
		key, found, ok := s.decodeInstance(kv)
		switch {
		case !ok:
		case lost && found.live() && s.registry.Now().Sub(found.At) > time.Since(s.roster.syncedAt()) && s.registry.Registered(key) == nil:
			s.endAgain(key, found)
		default:
			s.absorb(key, found, registry.Liveness{Assumed: true}, s.loadOrigin(found, running))
		}
		delete(missing, key)
	}
	s.dropUnstoredDead()
	for key := range missing {
		s.rows.remove(key)
		s.absorbAbsence(key, lost)
	}
	s.roster.loaded(began, lost)
	for _, kv := range reports {
		s.absorbReport(kv)
	}
	s.applied.set(revision)
	s.log.Info("loaded the registry from etcd", zap.Int("instances", s.registry.Len()), zap.Int64("revision", revision),
		zap.Duration("took", time.Since(began).Round(time.Millisecond)))
	return nil
}

// readFleet reads the header, which it writes if there is none, and the nodes' reports.
// It tries without the write first, so that a node can load from an etcd that is full.
func (s *session) readFleet(ctx context.Context) (revision int64, reports []*mvccpb.KeyValue, err error) {
	reads := []clientv3.Op{
		clientv3.OpGet(s.keys.header), clientv3.OpGet(s.keys.complete), clientv3.OpGet(s.keys.nodes, clientv3.WithPrefix()),
	}
	for {
		response, err := s.client.txn(ctx, nil, reads...)
		if err != nil {
			return 0, nil, err
		}
		read := func(i int) []*mvccpb.KeyValue { return response.Responses[i].GetResponseRange().Kvs }
		if found := read(0); len(found) > 0 {
			s.header = string(found[0].Value)
			s.whole.Store(len(read(1)) > 0)
			return response.Header.Revision, read(2), checkHeader(found[0].Key, found[0].Value)
		}
		founding := clientv3.OpPut(s.keys.header, encode(header{Format: formatVersion, ID: rand.Text()}))
		if _, err := s.client.txn(ctx, []clientv3.Cmp{unchanged(s.keys.header, 0)}, founding); err != nil {
			return 0, nil, err
		}
	}
}

// lostWrites reports whether etcd lacks something that the previous session saw in it.
func (s *session) lostWrites(revision int64, reports, instances []*mvccpb.KeyValue) bool {
	if s.previous == nil {
		return false
	}
	for _, kv := range reports {
		if string(kv.Key) == s.reportKey() && kv.ModRevision < s.previous.lastReport {
			return true
		}
	}
	// A restore can raise etcd's revision, but not those of its keys.
	seen := s.previous.applied.get()
	for _, kv := range instances {
		if key, ok := s.keys.parseInstance(kv.Key); ok && kv.ModRevision <= seen && kv.ModRevision != s.rows.get(key).revision {
			return true
		}
	}
	return s.header != s.previous.header || revision < seen
}

// endAgain is for an instance in a backup that has ended since. Its address may be another's by now.
func (s *session) endAgain(key registry.Key, found row) {
	unheard := registry.Liveness{Ago: registry.TimingOf(found.Record.Registration.Instance).Duration, Lapsed: true}
	s.adopt(registry.State{Record: found.Record, Liveness: unheard}, fromEtcd)
	s.rows.put(key, found)
	s.backlog.add(key)
}

// absorbAbsence is for an instance whose key has gone while this node was not watching. Unless it may have
// ended so long ago that its tombstone has been removed, etcd is wrong.
func (s *session) absorbAbsence(key registry.Key, lostWrites bool) {
	away := time.Since(s.roster.syncedAt())
	lease, live := s.registry.Lease(key)
	switch {
	case lostWrites:
		s.backlog.add(key)
	case !live:
	case away < s.opts.Retention || lease.RenewedAgo < min(lease.Duration, s.opts.Retention):
		s.backlog.add(key)
	default:
		s.registry.Lapse(key, fromEtcd)
	}
}

// dropUnstoredDead spares the fleet the instances that came and went during an outage. etcd has never had them,
// so no other node can have been renewing this node's lease.
func (s *session) dropUnstoredDead() {
	for _, entry := range s.registry.Registrations() {
		if s.rows.get(entry.Key).revision != 0 {
			continue
		}
		if lease, live := s.registry.Lease(entry.Key); live && lease.RenewedAgo > lease.Duration {
			s.registry.Lapse(entry.Key, fromEtcd)
		}
	}
}

// loadOrigin decides what a new node's deltas list. What comes from the store is listed only if it changed lately,
// which is right for a record that has long been there for clients to fetch from other nodes.
func (s *session) loadOrigin(found row, running bool) registry.Origin {
	if s.previous == nil && (!found.live() || running && s.registry.Now().Sub(found.At) > s.opts.Retention) {
		return registry.Origin{Source: registry.FromStore}
	}
	return fromEtcd
}

// servedWithin reports whether some node has been serving lately. A clock that is off costs only larger deltas and a
// slower start.
func (s *session) servedWithin(reports []*mvccpb.KeyValue, period time.Duration) bool {
	for _, kv := range reports {
		var rep report
		if json.Unmarshal(kv.Value, &rep) == nil && !rep.Starting && s.registry.Now().Sub(rep.At.Add(rep.Correction)).Abs() < period {
			return true
		}
	}
	return false
}

// decodeInstance takes a value that it cannot read for an empty one, which the instance's next write replaces.
func (s *session) decodeInstance(kv *mvccpb.KeyValue) (registry.Key, row, bool) {
	key, ok := s.keys.parseInstance(kv.Key)
	if !ok {
		return key, row{}, false
	}
	value, err := decodeStored(key, kv.Value)
	if err != nil {
		s.log.Error("cannot read an instance in etcd", zap.ByteString("key", kv.Key), zap.Error(err))
	}
	return key, row{value, kv.ModRevision}, true
}

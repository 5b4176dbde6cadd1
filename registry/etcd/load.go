package etcd

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"strings"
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

	lost := s.lostWrites(revision, reports)
	if lost {
		s.log.Warn("etcd has been wiped, replaced or restored; storing this node's registry in it", zap.Int("instances", s.registry.Len()))
	}
	missing, running := s.rows.all(), fleetIsRunning(reports)
	for _, kv := range instances {
		if key, found, ok := s.decodeInstance(kv); ok {
			delete(missing, key)
			s.absorb(key, found, s.loadOrigin(found, running))
		}
	}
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

// readFleet reads the charter, which it writes if there is none, and the nodes' reports.
func (s *session) readFleet(ctx context.Context) (revision int64, reports []*mvccpb.KeyValue, err error) {
	found := clientv3.OpTxn([]clientv3.Cmp{unchanged(s.keys.charter, 0)},
		[]clientv3.Op{clientv3.OpPut(s.keys.charter, encode(charter{Format: formatVersion, ID: rand.Text()}))}, nil)
	response, err := s.client.txn(ctx, nil, found,
		clientv3.OpGet(s.keys.charter), clientv3.OpGet(s.keys.complete), clientv3.OpGet(s.keys.nodes, clientv3.WithPrefix()))
	if err != nil {
		return 0, nil, err
	}
	kv := response.Responses[1].GetResponseRange().Kvs[0]
	s.charter = string(kv.Value)
	s.whole.Store(response.Responses[2].GetResponseRange().Count > 0)
	return response.Header.Revision, response.Responses[3].GetResponseRange().Kvs, checkCharter(kv.Key, kv.Value)
}

// lostWrites reports whether etcd lacks something that the previous session saw in it.
func (s *session) lostWrites(revision int64, reports []*mvccpb.KeyValue) bool {
	if s.previous == nil {
		return false
	}
	for _, kv := range reports {
		if string(kv.Key) == s.reportKey() && kv.ModRevision < s.previous.lastReport {
			return true
		}
	}
	return s.charter != s.previous.charter || revision < s.previous.applied.get()
}

// absorbAbsence is for an instance whose key has gone while this node was not watching.
func (s *session) absorbAbsence(key registry.Key, lostWrites bool) {
	ours := s.registry.Record(key)
	if !ours.Live() {
		return
	}
	if lostWrites || s.heard.hearing(ours) {
		s.backlog.add(key)
		return
	}
	// It ended so long ago that its tombstone has been removed.
	ended := registry.Version{Time: ours.Latest().Time + 1}
	s.registry.Apply(registry.Record{Key: key, Expired: ended}, fromEtcd)
}

// loadOrigin decides what a new node's deltas list. What comes from the store is listed only if it changed lately,
// which is right for a record that has long been there for clients to fetch from other nodes.
func (s *session) loadOrigin(found row, running bool) registry.Origin {
	if s.previous == nil && (!found.live() || running && time.Since(found.At) > s.opts.Retention) {
		return registry.Origin{Source: registry.FromStore}
	}
	return fromEtcd
}

// fleetIsRunning reports whether some node has been serving just now. A clock that is off costs only larger deltas.
func fleetIsRunning(reports []*mvccpb.KeyValue) bool {
	for _, kv := range reports {
		var rep report
		if json.Unmarshal(kv.Value, &rep) == nil && time.Since(rep.At).Abs() < giveUpAfter {
			return true
		}
	}
	return false
}

// decodeInstance takes a value that it cannot read for an empty one, which the instance's next write replaces.
func (s *session) decodeInstance(kv *mvccpb.KeyValue) (registry.Key, row, bool) {
	key, ok := parsePath(strings.TrimPrefix(string(kv.Key), s.keys.instances))
	if !ok {
		return key, row{}, false
	}
	value, err := decodeStored(key, kv.Value)
	if err != nil {
		s.log.Error("cannot read an instance in etcd", zap.ByteString("key", kv.Key), zap.Error(err))
	}
	return key, row{value, kv.ModRevision}, true
}

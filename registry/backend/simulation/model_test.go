package simulation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

const (
	interval   = 2 * time.Second
	shortLease = 3 * interval
	// longLease outlasts a run, so that no expiry can stand in for a cancel that was lost.
	longLease = time.Hour
)

var (
	fromClient   = registry.Origin{Source: registry.FromClient, Addr: "127.0.0.1"}
	fromOperator = registry.Origin{Source: registry.FromOperator, Actor: "deployer", Addr: "127.0.0.1"}
)

// subject is an instance's client, and what the cluster has promised about it.
type subject struct {
	key   registry.Key
	lease time.Duration
	// home is the node that it tries first.
	home     int
	dirty    int64
	nextBeat time.Time
	// A cancelled subject sends nothing until it registers again, and a paused one until it resumes.
	cancelled, paused bool
	// cancelInDoubt is set if the only node that had the cancel may have died before etcd did.
	cancelInDoubt bool

	// overrides and edits hold the last acknowledged value, and any later one whose outcome is unknown.
	overrides []registry.Status
	edits     []string
	// drainedAt is the node that acknowledged the present drain, and so may never show the instance UP.
	drainedAt *node
	// heardAt has when each node last accepted its present registration or a heartbeat, since that node's start.
	heardAt map[*node]time.Time
	// unstored is a cancel that an etcd node has accepted while out of sync.
	unstored *unstoredCancel
}

type unstoredCancel struct {
	at     *node
	since  time.Time
	undoes []registry.Status
}

// admit lets a node catch up before it answers, as Eureka's handler does.
func admit(n *node, key registry.Key) bool {
	return n.reachable() && (n.Get(key) != nil || n.backend.CatchUp(context.Background(), true) == nil)
}

// failOver returns the first node that will answer the subject, which becomes its home.
func (w *world) failOver(s *subject) *node {
	for range w.nodes {
		if n := w.nodes[s.home]; admit(n, s.key) {
			return n
		}
		s.home = (s.home + 1) % len(w.nodes)
	}
	return nil
}

func (w *world) register(s *subject, n *node) {
	w.note("%s registers at node %d", s.key.ID, n.host)
	s.dirty++
	s.cancelled, s.cancelInDoubt, s.paused = false, false, false
	s.edits, s.heardAt = []string{""}, map[*node]time.Time{n: time.Now()}
	instance := &registry.Instance{Key: s.key, Status: registry.Up, LastDirty: s.dirty, RenewalInterval: interval, LeaseDuration: s.lease}
	w.must(n.Register(context.Background(), instance, "", fromClient))
	time.Sleep(apart)
}

// beat registers again if the node asks for that.
func (w *world) beat(s *subject) {
	s.nextBeat = time.Now().Add(interval)
	n := w.failOver(s)
	if n == nil {
		return
	}
	if entry := n.Renew(s.key, fromClient); entry != nil && entry.LastDirty >= s.dirty {
		s.heardAt[n] = time.Now()
		return
	}
	if _, known := s.heardAt[n]; known && w.mode != single {
		w.fail("node %d made %s register again, which erases its edits, though it has had this registration", n.host, s.key.ID)
	}
	w.register(s, n)
}

func (w *world) cancel(s *subject, n *node) {
	s.cancelled, s.cancelInDoubt, s.drainedAt = true, false, nil
	clear(s.heardAt)
	began, undoes := time.Now(), s.overrides
	err := n.Cancel(context.Background(), s.key, fromClient)
	w.note("%s cancels at node %d: %v", s.key.ID, n.host, err)
	if s.unstored != nil {
		undoes = slices.Concat(undoes, s.unstored.undoes)
	}
	s.overrides, s.edits, s.unstored = []registry.Status{""}, []string{""}, nil
	if w.mode == onEtcd && (!n.inSync() || time.Since(began) > time.Second) {
		s.unstored = &unstoredCancel{n, time.Now(), undoes}
	}
}

func (w *world) setOverride(s *subject, n *node, status registry.Status) {
	err := n.SetOverride(context.Background(), s.key, status, fromOperator)
	w.note("%s gets the override %q at node %d: %v", s.key.ID, status, n.host, err)
	if s.overrides = outcomes(s.overrides, status, err); err == nil {
		w.acknowledged++
		if s.drainedAt = n; s.unstored != nil {
			s.unstored.undoes = nil
		}
	}
}

func (w *world) edit(s *subject, n *node, value string) {
	if n.Get(s.key) != nil {
		err := n.EditMetadata(context.Background(), s.key, map[string]string{"weight": value}, fromOperator)
		w.note("%s gets the weight %s at node %d: %v", s.key.ID, value, n.host, err)
		s.edits = outcomes(s.edits, value, err)
	}
}

// outcomes returns the values that an instance may have after a write.
func outcomes[T any](before []T, written T, err error) []T {
	switch {
	case err == nil:
		return []T{written}
	case errors.Is(err, registry.ErrNotFound):
		return before
	default:
		return append(before, written)
	}
}

// forgetMemoryOf takes from the model what a node that is stopping had only in memory.
func (w *world) forgetMemoryOf(n *node) {
	for _, s := range w.subjects {
		delete(s.heardAt, n)
		if s.unstored != nil && s.unstored.at == n {
			s.overrides, s.cancelInDoubt, s.unstored = slices.Concat(s.overrides, s.unstored.undoes), true, nil
		}
	}
}

// checkAlways has the promises that hold during any fault.
func (w *world) checkAlways(s *subject) {
	for n, heard := range s.heardAt {
		if time.Since(heard) < s.lease && n.Get(s.key) == nil {
			w.fail("node %d has dropped %s, which it heard %v ago", n.host, s.key.ID, time.Since(heard))
		}
	}
	if n := s.drainedAt; n != nil && n.stop != nil && n.gate.Ready() && !slices.Contains(s.overrides, "") {
		if entry := n.Get(s.key); entry != nil && entry.Status == registry.Up {
			w.fail("node %d has lost the drain of %s that it acknowledged", n.host, s.key.ID)
		}
	}
	if u := s.unstored; u != nil && !u.at.inSync() {
		u.since = time.Now()
	} else if u != nil && time.Since(u.since) > 5*time.Second {
		s.unstored = nil
	}
}

// checkSettled has the promises that hold once the faults are over.
func (w *world) checkSettled() error {
	for _, n := range w.nodes {
		if !n.inSync() {
			return fmt.Errorf("node %d is not in sync: %s %s", n.host, n.gate.Reason(), n.backend.Status().Problem)
		}
		for _, s := range w.subjects {
			if err := s.checkOn(n, w.nodes[0]); err != nil {
				return fmt.Errorf("on node %d, %s %w", n.host, s.key.ID, err)
			}
		}
	}
	return nil
}

func (s *subject) checkOn(n, first *node) error {
	entry, other := n.Get(s.key), first.Get(s.key)
	switch {
	case (entry == nil) != (other == nil):
		return fmt.Errorf("is listed: %v, unlike on node 0", entry != nil)
	case entry == nil && !s.cancelled && !s.paused:
		return errors.New("is alive and not listed")
	case entry == nil:
		return nil
	case s.cancelled && !s.cancelInDoubt:
		return errors.New("is listed, so its cancel was lost")
	case s.paused && s.lease == shortLease:
		return errors.New("is dead and still listed")
	case !slices.Contains(s.overrides, entry.Override):
		return fmt.Errorf("has the override %q, want one of %q", entry.Override, s.overrides)
	case entry.Override != "" && entry.Overridden.By != fromOperator:
		return fmt.Errorf("was drained by %+v", entry.Overridden.By)
	case !s.cancelled && !slices.Contains(s.edits, entry.Metadata.Get("weight")):
		return fmt.Errorf("has the weight %q, want one of %q", entry.Metadata.Get("weight"), s.edits)
	case entry.LastDirty != other.LastDirty || entry.Override != other.Override || entry.Metadata != other.Metadata:
		return fmt.Errorf("is %+v, and on node 0 %+v", n.Record(s.key), first.Record(s.key))
	default:
		return nil
	}
}

package etcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

var errOutOfSync = errors.New("this node is out of step with etcd, and `rollcall status` says why")

// commit is a write that a caller is waiting for. It is forgotten when the caller stops waiting,
// so an override that was refused is never sent to etcd afterwards.
type commit struct {
	record registry.Record
	origin registry.Origin
	// proposed is set for a change that the registry applies only if it is stored.
	proposed bool
	done     chan error
}

// Commit returns once the record is in etcd, and at once while etcd is out of reach. After an error a proposed
// change may still have been stored, and then every node applies it from its watch, this one included.
func (f *Fleet) Commit(ctx context.Context, record registry.Record, origin registry.Origin) error {
	ours := f.registry.Record(record.Key)
	c := &commit{record: record, origin: origin, proposed: !registry.Merge(ours, record).Same(ours), done: make(chan error, 1)}
	if !c.proposed && origin.Source != registry.FromBackup && record.Registered() &&
		f.registry.Now().Sub(record.Registration.Version.At()).Abs() > reportInterval {
		// A registration that lost to a later one changes no record, but has renewed the lease.
		f.heard.heartbeat(record.Key)
	}
	if f.syncedSession() == nil {
		return errOutOfSync
	}
	defer f.backlog.await(c)()
	select {
	case err := <-c.done:
		if err == nil && c.proposed {
			f.registry.Apply(record, origin) // now, while its echo would still be recognised
		}
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(maxSilence):
		return errOutOfSync
	}
}

// Close follows Run. It fails if this node has acknowledged registrations or cancels that it could not store.
func (f *Fleet) Close() error {
	unstored := 0
	for key, more := f.backlog.take(); more; key, more = f.backlog.take() {
		if held := f.rows.get(key); !held.merge(f.registry.Record(key)).Record.Same(held.Record) {
			unstored++
		}
	}
	if unstored > 0 {
		return fmt.Errorf("etcd lacks the latest writes to %d instances: their clients will register again, and cancelled leases will expire", unstored)
	}
	return nil
}

// backlog is the instances that etcd may be behind on, oldest first. It holds only keys, so however long an
// outage lasts, the writer sends each instance once, as it is by then. Its lock is taken under the registry's.
type backlog struct {
	wake chan struct{}

	mu      sync.Mutex
	order   []registry.Key
	queued  map[registry.Key]bool
	commits map[registry.Key][]*commit
	// taken is what the writer has in hand.
	taken map[registry.Key]bool
}

func newBacklog() *backlog {
	return &backlog{
		wake: make(chan struct{}, 1), commits: map[registry.Key][]*commit{},
		queued: map[registry.Key]bool{}, taken: map[registry.Key]bool{},
	}
}

func (b *backlog) add(key registry.Key) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.queued[key] {
		b.queued[key], b.order = true, append(b.order, key)
		wait.Wake(b.wake)
	}
}

// await queues a commit until withdraw is called.
func (b *backlog) await(c *commit) (withdraw func()) {
	key := c.record.Key
	b.mu.Lock()
	b.commits[key] = append(b.commits[key], c)
	b.mu.Unlock()
	b.add(key)
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.commits[key] = slices.DeleteFunc(b.commits[key], func(other *commit) bool { return other == c }); len(b.commits[key]) == 0 {
			delete(b.commits, key)
		}
	}
}

func (b *backlog) awaited(key registry.Key) []*commit {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.commits[key])
}

// take returns the oldest key. The writer calls release once it is done with all that it has taken.
// Until then it gets no key a second time, since etcd refuses a transaction that repeats one.
func (b *backlog) take() (key registry.Key, ok bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.order) == 0 || b.taken[b.order[0]] {
		return key, false
	}
	key, b.order = b.order[0], b.order[1:]
	b.taken[key] = true
	delete(b.queued, key)
	return key, true
}

// release queues the keys that were not written.
func (b *backlog) release(unwritten []registry.Key) {
	for _, key := range unwritten {
		b.add(key)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	clear(b.taken)
}

func (b *backlog) empty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.order) == 0 && len(b.taken) == 0
}

// finish answers a commit, unless it has been answered.
func (c *commit) finish(err error) {
	select {
	case c.done <- err:
	default:
	}
}

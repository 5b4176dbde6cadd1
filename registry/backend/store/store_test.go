package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/rollcall-mesh/rollcall/registry"
)

var (
	ctx    = context.Background()
	client = registry.Origin{Source: registry.FromClient, Addr: "127.0.0.1"}
	peer   = registry.Origin{Source: registry.FromPeer}
)

// node is a registry on a store.
type node struct {
	*registry.Registry
	Restored
	store *Store
	dir   string
	stop  func()
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func start(t testing.TB, dir string) *node {
	t.Helper()
	return startWith(t, dir, Options{})
}

func startWith(t testing.TB, dir string, opts Options) *node {
	t.Helper()
	s, err := Open(dir, opts)
	must(t, err)
	n := &node{Registry: registry.New(registry.Options{Committer: s}), store: s, dir: dir}
	n.Restored = s.Restore(n.Registry)
	n.stop = sync.OnceFunc(func() { must(t, s.Close()) })
	t.Cleanup(n.stop)
	return n
}

func startTrusted(t testing.TB) *node {
	n := start(t, t.TempDir())
	n.store.SetTrusted(true)
	return n
}

// crashCopy starts a node on what a kill at this moment would leave. No transaction runs while it copies.
func (n *node) crashCopy(t testing.TB) *node {
	t.Helper()
	dir := t.TempDir()
	tx, err := n.store.db.Begin(true)
	must(t, err)
	must(t, errors.Join(os.CopyFS(dir, os.DirFS(n.dir)), tx.Rollback()))
	return start(t, dir)
}

func key(id string) registry.Key { return registry.NewKey("orders", id) }

// instance is about the size of a Spring service's.
func instance(id string) *registry.Instance {
	base := "http://orders-" + id + ".internal.example:8080"
	return &registry.Instance{
		Key: key(id), HostName: "orders-" + id + ".internal.example", IPAddr: "127.0.0.1", Status: registry.Up,
		Port: registry.Port{Number: 8080, Enabled: true}, SecurePort: registry.Port{Number: 443}, CountryID: 1,
		DataCenter: registry.DataCenter{Name: "MyOwn"}, RenewalInterval: 30 * time.Second, LeaseDuration: 90 * time.Second,
		Metadata:    registry.MetadataOf(map[string]string{"management.port": "8080", "zone": "a", "version": "1.4.2"}),
		HomePageURL: base + "/", StatusPageURL: base + "/actuator/info", HealthCheckURL: base + "/actuator/health",
		VIPAddress: "orders", SecureVIPAddress: "orders", LastDirty: 1_700_000_000_000,
	}
}

func (n *node) register(t testing.TB, ids ...string) {
	t.Helper()
	for _, id := range ids {
		must(t, n.Register(ctx, instance(id), "", client))
	}
}

// fill adds instances without waiting for each.
func (n *node) fill(count int) {
	for i := range count {
		n.Replace(instance(fmt.Sprint("fill-", i)), "", peer)
	}
}

func (n *node) records() map[registry.Key]registry.Record {
	records := map[registry.Key]registry.Record{}
	for _, state := range n.States() {
		records[state.Key] = state.Record
	}
	return records
}

func wantSame(t testing.TB, before, after *node) {
	t.Helper()
	if diff := cmp.Diff(before.records(), after.records()); diff != "" {
		t.Fatalf("restored records differ (-before +after):\n%s", diff)
	}
}

func TestEachAcknowledgedWriteIsOnDisk(t *testing.T) {
	n := startTrusted(t)
	for _, write := range []func() error{
		func() error { return n.Register(ctx, instance("a"), "", client) },
		func() error { return n.SetOverride(ctx, key("a"), registry.OutOfService, client) },
		func() error { return n.EditMetadata(ctx, key("a"), map[string]string{"weight": "5"}, client) },
		func() error { return n.RemoveOverride(ctx, key("a"), client) },
		func() error { return n.Cancel(ctx, key("a"), client) },
	} {
		before := n.store.Health().Writes
		must(t, write())
		if writes := n.store.Health().Writes - before; writes != 1 {
			t.Fatalf("a change took %d writes, want 1", writes)
		}
		wantSame(t, n, n.crashCopy(t))
	}
}

func TestConcurrentWritesRestoreAsTheyWereServed(t *testing.T) {
	const writers = 4
	dirs := t.TempDir()
	rapid.Check(t, func(rt *rapid.T) {
		dir, err := os.MkdirTemp(dirs, "")
		must(t, err)
		n := start(t, dir)
		var group sync.WaitGroup
		for _, steps := range rapid.SliceOfN(rapid.SliceOfN(rapid.IntRange(0, 13), 1, 6), writers, writers).Draw(rt, "steps") {
			group.Go(func() {
				for _, step := range steps {
					// A write to an instance that another writer has ended fails, which is part of the mix.
					switch id := fmt.Sprint(step % 2); step / 2 {
					case 0, 1:
						_ = n.Register(ctx, instance(id), "", client)
					case 2:
						_ = n.Cancel(ctx, key(id), client)
					case 3:
						_ = n.SetOverride(ctx, key(id), registry.OutOfService, client)
					case 4:
						_ = n.RemoveOverride(ctx, key(id), client)
					case 5:
						_ = n.EditMetadata(ctx, key(id), map[string]string{"k": id}, client)
					case 6:
						n.Replace(instance(id), registry.Down, peer)
					}
				}
			})
		}
		group.Wait()
		n.stop()
		after := start(t, dir)
		after.stop()
		if diff := cmp.Diff(n.records(), after.records()); diff != "" {
			rt.Fatalf("(-served +restored):\n%s", diff)
		}
	})
}

func TestWritesThatWaitTogetherShareATransaction(t *testing.T) {
	n := startTrusted(t)
	busy, err := n.store.db.Begin(true)
	must(t, err)
	n.fill(500)
	must(t, busy.Rollback())
	n.register(t, "last")
	if writes := n.store.Health().Writes; writes > 3 {
		t.Errorf("501 changes took %d writes, want the one that was held up and at most two more", writes)
	}
}

func TestHeartbeatsNeverWriteAndEvictionsDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startTrusted(t)
		go n.Run(t.Context())
		n.register(t, "live", "dead")
		before := n.store.Health().Writes
		for range 20 {
			time.Sleep(time.Second)
			n.Renew(key("live"), client)
		}
		if writes := n.store.Health().Writes - before; writes != 0 {
			t.Errorf("heartbeats caused %d writes", writes)
		}
		time.Sleep(71 * time.Second)
		after := n.crashCopy(t)
		if after.Get(key("dead")) != nil || after.Get(key("live")) == nil {
			t.Errorf("restored %v, want the renewing instance alone", after.Entries())
		}
	})
}

func TestALeaseThatStartsAgainDoesSoOnDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startTrusted(t)
		go n.Run(t.Context())
		n.register(t, "a")
		elsewhere := n.Record(key("a"))
		time.Sleep(91 * time.Second)
		must(t, n.Adopt(registry.State{Record: elsewhere}, peer))
		synctest.Wait()
		if n.crashCopy(t).Get(key("a")) == nil {
			t.Error("the adopted lease was not restored")
		}
	})
}

func TestADrainIsKeptThroughStopsForADayAfterItsInstanceWasHeard(t *testing.T) {
	for _, lapsesFirst := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			n, operator := startTrusted(t), registry.Origin{Source: registry.FromOperator, Actor: "deployer"}
			n.register(t, "a")
			must(t, n.SetOverride(ctx, key("a"), registry.OutOfService, operator))
			if lapsesFirst {
				n.Lapse(key("a"), peer)
			}
			for hours := 5; hours <= 25; hours += 5 {
				n.stop()
				time.Sleep(5 * time.Hour)
				n = start(t, n.dir)
				if kept, ok := n.LapsedOverride(key("a")); ok != (hours < 24) || ok && kept.Override.By != operator {
					t.Errorf("after %d hours the drain is %+v, %v", hours, kept, ok)
				}
			}
			if records := n.store.Health().Records; records != 0 {
				t.Errorf("the store still holds %d records", records)
			}
		})
	}
}

func TestDowntime(t *testing.T) {
	for _, test := range []struct {
		down     time.Duration
		restored int
	}{{time.Second, 2}, {16 * time.Minute, 2}, {17 * time.Minute, 1}, {2 * time.Hour, 0}} {
		t.Run(test.down.String(), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				n := startTrusted(t)
				long := instance("long")
				long.LeaseDuration = time.Hour
				must(t, n.Register(ctx, long, "", client))
				n.register(t, "short")
				time.Sleep(3 * time.Hour) // idle, so only the last-alive time says that it was running
				synctest.Wait()
				crashed := t.TempDir()
				must(t, os.CopyFS(crashed, os.DirFS(n.dir)))
				n.stop()
				time.Sleep(test.down)

				after := start(t, crashed)
				whole := test.restored == 2
				if after.Len() != test.restored || after.Instances != test.restored || after.Dropped != 2-test.restored || after.Complete != whole {
					t.Errorf("holds %d, reports %+v", after.Len(), after.Restored)
				}
				if lease, ok := after.Lease(key("short")); ok != whole || ok && time.Until(lease.Deadline) != 90*time.Second {
					t.Errorf("lease is %+v, want a full duration or none", lease)
				}
				after.stop()
				if again := start(t, crashed); again.Len() != test.restored || again.Complete != whole {
					t.Errorf("a second start holds %d, reports %+v", again.Len(), again.Restored)
				}
			})
		})
	}
}

func TestCompleteFollowsTrust(t *testing.T) {
	n := start(t, t.TempDir())
	n.register(t, "a")
	if n.Complete {
		t.Error("a new store is complete")
	}
	for _, trusted := range []bool{false, true, false} {
		n.store.SetTrusted(trusted)
		after := n.crashCopy(t)
		if after.Complete != trusted {
			t.Errorf("trusted %v, restored %+v", trusted, after.Restored)
		}
	}
}

func TestServedUntil(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startTrusted(t)
		live := func(length time.Duration) (stopped time.Time) {
			time.Sleep(length)
			n.stop()
			stopped = time.Now()
			time.Sleep(10 * time.Minute)
			n = start(t, n.dir)
			return stopped
		}
		want := func(after string, want time.Time) {
			if got := n.store.ServedUntil(); !got.Equal(want) {
				t.Errorf("after %s it is %v, want %v", after, got, want)
			}
		}
		live(time.Minute)
		want("a short first life", time.Time{})
		stopped := live(time.Hour)
		want("a long life", stopped)
		live(time.Minute)
		want("a short life that follows it", stopped)
		n.store.SetTrusted(false)
		live(time.Hour)
		want("a life that was not trusted", time.Time{})
	})
}

func TestChurnLeavesTheSizeFlat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startTrusted(t)
		go n.Run(t.Context())
		for _, id := range []string{"returns", "stays"} {
			lasting := instance(id)
			lasting.LeaseDuration = 2 * time.Hour
			n.register(t, id)
			must(t, n.Cancel(ctx, key(id), client))
			must(t, n.Register(ctx, lasting, "", client))
		}
		var sizes []int64
		for round := range 12 {
			for i := range 300 {
				id := fmt.Sprint(round, "-", i)
				n.Replace(instance(id), "", peer)
				n.Apply(registry.Record{Key: key(id), Cancelled: registry.Version{Time: time.Now().UnixNano() + 1e6}}, peer)
			}
			time.Sleep(6 * time.Minute)
			sizes = append(sizes, n.store.Health().Bytes)
		}
		if sizes[11] > 2*sizes[0] { // the file grows by doubling
			t.Errorf("sizes are %v", sizes)
		}
		if got := slices.Collect(maps.Keys(n.crashCopy(t).records())); len(got) != 2 {
			t.Errorf("the store holds %v, want the two live instances", got)
		}
	})
}

// limitSize makes bbolt refuse to grow past a size; 0 lifts the limit.
func (n *node) limitSize(t testing.TB, size int) {
	tx, err := n.store.db.Begin(true)
	must(t, err)
	n.store.db.MaxSize = size
	must(t, tx.Rollback())
}

func TestFullDisk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := startTrusted(t)
		n.register(t, "a", "cancelled")
		n.limitSize(t, 1)
		refused := func(err error) {
			t.Helper()
			if !errors.Is(err, registry.ErrNotCommitted) {
				t.Fatalf("got %v, want a refusal", err)
			}
		}
		// The first refusal comes from a write that failed, the second without trying.
		refused(n.EditMetadata(ctx, key("a"), map[string]string{"big": strings.Repeat("x", 1<<20)}, client))
		refused(n.SetOverride(ctx, key("a"), registry.OutOfService, client))
		n.fill(2*maxTransaction + 1)
		n.register(t, "b")
		must(t, n.Cancel(ctx, key("cancelled"), client))
		time.Sleep(3 * chorePeriod)
		synctest.Wait()
		if health := n.store.Health(); health.Err == nil || health.Pending < 2*maxTransaction || time.Since(health.FailingSince) != 3*chorePeriod {
			t.Errorf("health is %+v", health)
		}
		if n.crashCopy(t).Complete {
			t.Error("a store that is missing writes is complete")
		}

		n.limitSize(t, 0)
		time.Sleep(chorePeriod)
		synctest.Wait()
		if health := n.store.Health(); health.Err != nil || health.Pending != 0 {
			t.Errorf("with space again, health is %+v", health)
		}
		if n.crashCopy(t).Complete {
			t.Error("the store is complete after one write, which may lack what was acknowledged during it")
		}
		time.Sleep(chorePeriod)
		synctest.Wait()
		after := n.crashCopy(t)
		wantSame(t, n, after)
		if record := after.Record(key("a")); !after.Complete || record.Edits != nil || record.Override.Status != "" {
			t.Errorf("complete is %v, record is %+v", after.Complete, record)
		}
		must(t, n.SetOverride(ctx, key("a"), registry.OutOfService, client))
	})
}

// A goroutine that waits for a mutex stops a simulated clock, so this test takes real time.
func TestHungDisk(t *testing.T) {
	n := startTrusted(t)
	n.register(t, "a", "cancelled")
	n.stop()
	n = startWith(t, n.dir, Options{HungAfter: 300 * time.Millisecond})
	await := func(what string, done func(Health) bool) {
		t.Helper()
		for deadline := time.Now().Add(time.Minute); !done(n.store.Health()); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("never %s: %+v", what, n.store.Health())
			}
		}
	}

	hang, err := n.store.db.Begin(true)
	must(t, err)
	defer func() { _ = hang.Rollback() }() // or a failure would hang Close
	caught := registry.Merge(n.Record(key("a")), registry.Record{Override: registry.Override{
		Version: registry.Version{Time: time.Now().UnixNano()}, Status: registry.OutOfService,
	}})
	write, giveUp, err := n.store.enqueue(caught)
	if must(t, err); giveUp != nil {
		t.Error("an override may be refused and yet be stored")
	}
	n.register(t, "b")
	if n.store.Health().Err == nil {
		t.Fatal("a registration was answered, with the hang unreported")
	}
	must(t, n.Cancel(ctx, key("cancelled"), client))
	if err := n.EditMetadata(ctx, key("a"), map[string]string{"weight": "5"}, client); !errors.Is(err, registry.ErrNotCommitted) {
		t.Errorf("an edit got %v, want a refusal", err)
	}
	await("marked incomplete", func(Health) bool { return !readMarker(n.dir).present })

	must(t, hang.Rollback())
	<-write.done
	must(t, write.err)
	n.Apply(caught, client)
	n.register(t, "c")
	await("recovered", func(h Health) bool { return h.Err == nil && readMarker(n.dir).present })
	n.stop()
	after := start(t, n.dir)
	if wantSame(t, n, after); !after.Complete {
		t.Error("a store that has caught up is not complete")
	}
}

func TestAClosedStoreRefusesOverrides(t *testing.T) {
	n := startTrusted(t)
	n.register(t, "a")
	n.stop()
	if err := n.SetOverride(ctx, key("a"), registry.Down, client); !errors.Is(err, errClosed) {
		t.Errorf("got %v", err)
	}
}

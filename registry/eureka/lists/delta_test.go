package lists

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rollcall-mesh/rollcall/internal/seed"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

var fromClient = registry.Origin{Source: registry.FromClient}

// javaClient keeps a copy of the registry as DiscoveryClient does.
type javaClient struct {
	apps        map[string]map[string]codec.Decoded
	fullFetches int
}

func read(t *testing.T, reply *Reply) codec.List {
	list, err := codec.DecodeList(inflate(t, reply.Gzip(codec.Style{})))
	if err != nil || list.Rejected != nil {
		t.Fatal(err, list.Rejected)
	}
	return list
}

func byApp(list codec.List) map[string]map[string]codec.Decoded {
	apps := map[string]map[string]codec.Decoded{}
	for _, d := range list.Instances {
		if apps[d.Instance.App] == nil {
			apps[d.Instance.App] = map[string]codec.Decoded{}
		}
		apps[d.Instance.App][d.Instance.ID] = d
	}
	return apps
}

func newJavaClient(t *testing.T, cache *Cache) *javaClient {
	return &javaClient{apps: byApp(read(t, cache.Full()))}
}

func (c *javaClient) poll(t *testing.T, cache *Cache) {
	delta := read(t, cache.Delta())
	deltaApps := byApp(delta)
	for _, d := range delta.Instances {
		app, id := d.Instance.App, d.Instance.ID
		if d.Action == codec.Deleted {
			if delete(c.apps[app], id); len(c.apps[app]) == 0 {
				delete(c.apps, app)
			}
			continue
		}
		if c.apps[app] == nil {
			c.apps[app] = deltaApps[app] // all of it, deleted instances too
		}
		c.apps[app][id] = d
	}
	counts := map[registry.Status]int{}
	for _, app := range c.apps {
		for _, d := range app {
			counts[d.Instance.Status]++
		}
	}
	if Hash(counts) != delta.Hash {
		c.apps = byApp(read(t, cache.Full()))
		c.fullFetches++
	}
}

func (c *javaClient) mustEqual(t *testing.T, source *registry.Registry, fullFetches int) {
	t.Helper()
	got, want := map[registry.Key]string{}, map[registry.Key]string{}
	for _, app := range c.apps {
		for _, d := range app {
			got[d.Instance.Key] = fmt.Sprint(d.Instance.Status, d.Override, d.Instance.Port, d.Instance.Metadata)
		}
	}
	for _, e := range source.Entries() {
		want[e.Key] = fmt.Sprint(e.Status, e.Override, e.Port, e.Metadata)
	}
	if diff := cmp.Diff(want, got); diff != "" || c.fullFetches != fullFetches {
		t.Fatalf("%d full fetches, want %d; the copy (-registry +client):\n%s", c.fullFetches, fullFetches, diff)
	}
}

func churn(t *testing.T, random *rand.Rand, source *registry.Registry) {
	ctx, instance := t.Context(), instanceOf(fmt.Sprint("app", random.IntN(5)), fmt.Sprint(random.IntN(4)))
	status := []registry.Status{registry.Up, registry.Up, registry.Down, registry.Starting, registry.OutOfService}[random.IntN(5)]
	// A write to an absent instance is refused, which is part of the churn.
	switch random.IntN(8) {
	case 0, 1, 2:
		_ = source.Cancel(ctx, instance.Key, fromClient)
	case 3:
		_ = source.SetOverride(ctx, instance.Key, []registry.Status{status, ""}[random.IntN(2)], fromClient)
	case 4:
		_ = source.EditMetadata(ctx, instance.Key, map[string]string{"k": fmt.Sprint(random.Int())}, fromClient)
	default:
		instance.Status, instance.Port.Number = status, random.IntN(65536)
		instance.LeaseDuration = time.Duration(1+random.IntN(20)) * time.Minute
		_ = source.Register(ctx, instance, "", fromClient)
	}
}

func TestAClientThatComesFromACutOffNodeGetsTheRightList(t *testing.T) {
	for _, heals := range []bool{true, false} {
		synctest.Test(t, func(t *testing.T) {
			here, there, cache, cutOff := registry.New(registry.Options{NoLeases: true}), registry.New(registry.Options{}), New(), New()
			cache.Follow(here, time.Time{})
			cutOff.Follow(there, time.Time{})
			go here.Run(t.Context())
			// One instance has been swapped for another, which the hash does not show.
			here.Replace(instanceOf("app", "new"), "", fromClient)
			there.Replace(instanceOf("app", "old"), "", fromClient)
			client := newJavaClient(t, cutOff)
			here.SetInTouch("there", false)
			time.Sleep(15 * time.Minute)

			here.SetInTouch("there", heals)
			for range 12 {
				if client.poll(t, cache); heals {
					break
				}
				time.Sleep(30 * time.Second)
			}
			client.mustEqual(t, here, 1)
		})
	}
}

func TestAClientThatPollsWithinRetentionNeverNeedsAFullFetch(t *testing.T) {
	for round := range uint64(10) {
		synctest.Test(t, func(t *testing.T) {
			random, source, cache := seed.Rand(round), registry.New(registry.Options{}), New()
			cache.Follow(source, time.Time{})
			go source.Run(t.Context())
			const step = 10 * time.Second
			clients, due := make([]*javaClient, 4), make([]int, 4)
			for now := range 150 {
				for range random.IntN(4) {
					churn(t, random, source)
				}
				for i := range clients {
					if due[i] > now {
						continue
					}
					if clients[i] == nil {
						clients[i] = newJavaClient(t, cache)
					}
					clients[i].poll(t, cache)
					clients[i].mustEqual(t, source, 0)
					due[i] = now + 1 + random.IntN(int(Retention/step))
				}
				time.Sleep(step)
				synctest.Wait()
			}
		})
	}
}

func register(t *testing.T, source *registry.Registry, ids ...string) {
	for _, id := range ids {
		if err := source.Register(t.Context(), instanceOf("cart", id), "", fromClient); err != nil {
			t.Fatal(err)
		}
	}
}

func expectDelta(t *testing.T, cache *Cache, want ...string) {
	t.Helper()
	var got []string
	for _, d := range read(t, cache.Delta()).Instances {
		got = append(got, string(d.Action)+" "+d.Instance.ID)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the delta is %q, want %q", got, want)
	}
}

func TestAChangeLeavesTheDeltaOnceClientsHaveHadTheirChance(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cache := New()
		cache.Put(entryOf(instanceOf("cart", "a")))
		time.Sleep(Retention / 2)
		cache.Withheld()
		time.Sleep(Retention)
		expectDelta(t, cache, "ADDED a")
		time.Sleep(2 * replyLife)
		expectDelta(t, cache)
	})
}

func TestLeaseTimestampsLagNoMoreThanPromised(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, cache := registry.New(registry.Options{}), New()
		cache.Follow(source, time.Time{})
		go source.Run(t.Context())
		register(t, source, "a")
		for range 100 {
			source.Renew(registry.NewKey("cart", "a"), fromClient)
			if lag := time.Since(read(t, cache.Full()).Instances[0].RenewedAt); lag > maxLeaseLag {
				t.Fatalf("the last renewal is shown %v late", lag)
			}
			time.Sleep(900 * time.Millisecond)
		}
	})
}

// One UP instance replaced by another leaves the hash as it was, so only the delta can tell a client.
func TestASwapJustBeforeARestartReachesClients(t *testing.T) {
	for name, c := range map[string]struct {
		served, tombstone bool
		delta             []string
		fullFetches       int
	}{
		"whole history":  {true, true, []string{"ADDED new", "DELETED old"}, 0},
		"cancel lost":    {true, false, []string{"ADDED new"}, 1},
		"history unsure": {false, false, []string{"ADDED new", "ADDED steady"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				first, cache := registry.New(registry.Options{}), New()
				cache.Follow(first, time.Time{})
				stored := map[registry.Key]registry.Record{}
				first.Follow(nil, func(event registry.Event) { stored[event.Key] = event.Record })
				register(t, first, "steady", "old")
				time.Sleep(time.Hour)
				client := newJavaClient(t, cache)
				register(t, first, "new")
				if err := first.Cancel(t.Context(), registry.NewKey("cart", "old"), fromClient); err != nil {
					t.Fatal(err)
				}
				var servedUntil time.Time
				if c.served {
					servedUntil = time.Now()
				}
				time.Sleep(time.Hour)

				second, cache := registry.New(registry.Options{}), New()
				cache.Follow(second, servedUntil)
				for _, record := range stored {
					if record.Registered() || c.tombstone {
						second.Apply(record, registry.Origin{Source: registry.FromStore})
					}
				}
				time.Sleep(Retention)
				expectDelta(t, cache, c.delta...)
				client.poll(t, cache)
				client.mustEqual(t, second, c.fullFetches)
			})
		})
	}
}

func TestAModifiedInstanceIsStillModifiedAfterARestart(t *testing.T) {
	before := registry.New(registry.Options{})
	register(t, before, "drained", "new", "repeated", "repeated")
	if err := before.SetOverride(t.Context(), registry.NewKey("cart", "drained"), registry.OutOfService, fromClient); err != nil {
		t.Fatal(err)
	}
	after, cache := registry.New(registry.Options{}), New()
	cache.Follow(after, time.Now())
	for _, state := range before.States() {
		after.Apply(state.Record, registry.Origin{Source: registry.FromStore})
	}
	expectDelta(t, cache, "MODIFIED drained", "ADDED new", "MODIFIED repeated")
}

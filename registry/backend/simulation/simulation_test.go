// Package simulation drives the store, peers and etcd through partitions, crashes, lost disks, clock skew and client
// failover, on a simulated clock, and checks them against a model of what was acknowledged.
//
// A run's number and RAPID_SEED choose its faults and writes. Goroutines still interleave freely, so a failure may
// take a few tries to repeat:
//
//	go test ./registry/backend/simulation -runs 10000
//	go test ./registry/backend/simulation -runs 10000 -run '/^4711-' -count 20
package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/internal/seed"
	"github.com/rollcall-mesh/rollcall/registry"
)

var runs = flag.Uint64("runs", 240, "how many runs to simulate, shared among the three modes")

const (
	tick = 250 * time.Millisecond
	// apart separates two writes, so that the model knows which was later.
	apart = 100 * time.Millisecond
	steps = 60
	// repairTime is long enough for a link to be tried again and for two nodes to compare their records.
	repairTime = 4 * time.Second
	// settleTime allows for a reload from etcd, a member being given up, and a lease after each.
	settleTime = 40 * time.Second
)

type mode string

const (
	single  mode = "store"
	onPeers mode = "peers"
	onEtcd  mode = "etcd"
)

type world struct {
	t        *testing.T
	random   *rand.Rand
	mode     mode
	network  *network
	etcd     *memoryEtcd
	nodes    []*node
	subjects []*subject
	skewed   bool

	began        time.Time
	story        []string
	acknowledged int
}

func TestNoAcknowledgedWriteIsLostAndNodesConverge(t *testing.T) {
	for run := range *runs {
		mode := []mode{single, onPeers, onEtcd}[run%3]
		t.Run(fmt.Sprint(run, "-", mode), func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) { newWorld(t, seed.Rand(run), mode).run() })
		})
	}
}

func newWorld(t *testing.T, random *rand.Rand, mode mode) *world {
	w := &world{t: t, random: random, mode: mode, began: time.Now(), etcd: &memoryEtcd{keys: replay(nil)}}
	w.network = &network{latency: time.Duration(random.IntN(3)) * 10 * time.Millisecond, silent: random.IntN(2) == 0}
	size := 3
	if mode == single {
		size = 1
	}
	for host := range size {
		w.nodes, w.network.down[host] = append(w.nodes, &node{host: host, dir: t.TempDir()}), true
	}
	if w.skewed = size > 1 && random.IntN(3) == 0; w.skewed {
		n := pick(w, w.nodes)
		n.skew = pick(w, []time.Duration{time.Hour, -time.Hour, 48 * time.Hour, time.Minute})
		w.note("node %d has its clock off by %v", n.host, n.skew)
	}
	for i, lease := range []time.Duration{shortLease, shortLease, shortLease, longLease, longLease} {
		w.subjects = append(w.subjects, &subject{
			key: registry.NewKey("orders", string(rune('a'+i))), lease: lease, home: i % size, cancelled: true, overrides: []registry.Status{""},
		})
	}
	t.Cleanup(func() {
		for _, n := range w.nodes {
			if n.stop != nil {
				w.network.change(func() { w.network.down[n.host] = true })
				n.stop()
			}
		}
	})
	return w
}

func (w *world) run() {
	w.startAll()
	w.await(w.checkSettled)
	for _, s := range w.subjects {
		w.register(s, w.nodes[s.home])
	}
	w.await(w.checkSettled)
	w.setOverride(w.subjects[0], pick(w, w.nodes), registry.OutOfService)
	for range steps {
		if w.pass(tick); w.random.IntN(4) == 0 {
			w.fault()
		} else {
			w.write()
		}
	}
	w.startAll()
	w.await(w.checkSettled)

	// An override on an instance that is not listed shows only when that returns.
	for _, s := range w.subjects {
		if s.paused = false; s.cancelled {
			w.register(s, pick(w, w.nodes))
		}
	}
	w.await(w.checkSettled)
	if w.acknowledged == 0 {
		w.fail("no override was acknowledged, so the run shows nothing")
	}
}

func (w *world) write() {
	s, n := pick(w, w.subjects), pick(w, w.nodes)
	if !admit(n, s.key) {
		return
	}
	switch choice := w.random.IntN(16); {
	case choice < 3:
		w.setOverride(s, n, registry.OutOfService)
	case choice < 4:
		w.setOverride(s, n, "")
	case choice < 6:
		w.edit(s, n, fmt.Sprint(len(w.story)))
	case choice < 7:
		w.cancel(s, n)
	case choice < 8 || choice < 10 && s.cancelled:
		s.home = n.host
		w.register(s, n)
	case choice < 13:
		s.home = n.host
	case s.lease == shortLease:
		s.paused = !s.paused
		w.note("%s is paused: %v", s.key.ID, s.paused)
	}
}

func (w *world) fault() {
	n := pick(w, w.nodes)
	switch choice := w.random.IntN(16); {
	case n.stop == nil && w.skewed:
		w.startAll()
	case n.stop == nil:
		w.start(n)
	case choice < 3:
		w.note("node %d is cut off", n.host)
		w.network.isolate(n.host, true)
	case choice < 5:
		other := w.random.IntN(hosts)
		w.note("node %d is cut from host %d", n.host, other)
		w.network.setCut(n.host, other, true)
	case choice < 8:
		w.note("node %d has its links back", n.host)
		w.network.isolate(n.host, false)
	case choice < 11:
		w.crash(n)
	case choice < 12 && !w.skewed:
		w.note("node %d stops", n.host)
		w.forgetMemoryOf(n)
		n.stop()
	case choice < 14:
		w.pass(shortLease + interval)
	case w.mode == onPeers && !w.skewed:
		w.replaceDisks()
	case w.mode == onEtcd:
		w.restoreEtcd(n)
	}
}

// startAll heals every link and starts every node. A node cannot know that its clock is wrong before it has heard
// another, so where one is, those that start get no writes until then.
func (w *world) startAll() {
	w.note("every link is back")
	for _, n := range w.nodes {
		if w.network.isolate(n.host, false); n.stop == nil {
			w.start(n)
			n.hidden = w.skewed
		}
	}
	if w.skewed {
		w.await(func() error {
			for _, n := range w.nodes {
				for _, other := range w.nodes {
					if got := n.ClockSkew("http://" + addressOf(other.host)); (got-other.skew+n.skew).Abs() > time.Second || !n.inSync() {
						return fmt.Errorf("node %d reports a skew of %v for node %d", n.host, got, other.host)
					}
				}
			}
			return nil
		})
		w.pass(repairTime / 2)
	}
	for _, n := range w.nodes {
		n.hidden = false
	}
}

// replaceDisks gives two peers empty disks, one after the other, while the third stays as it is: perhaps down.
// Each waits until the other has its records, since nothing can save a write whose every copy is destroyed.
func (w *world) replaceDisks() {
	running := slices.DeleteFunc(slices.Clone(w.nodes), func(n *node) bool { return n.stop == nil })
	if len(running) < 2 {
		return
	}
	w.network.setCut(running[0].host, running[1].host, false)
	for _, n := range running[:2] {
		n.hidden = true
		w.pass(repairTime)
		w.crash(n)
		w.note("node %d loses its disk", n.host)
		w.must(os.RemoveAll(n.dir))
		for _, s := range w.subjects {
			if s.drainedAt == n {
				s.drainedAt = nil
			}
		}
		w.start(n)
		n.hidden = false
	}
}

// restoreEtcd loses etcd's disk, while at least one node has the whole registry and lives to write it back.
func (w *world) restoreEtcd(witness *node) {
	inSync := func() error {
		if !witness.inSync() || time.Since(witness.backend.Status().SyncedAt) > 3*tick {
			return fmt.Errorf("node %d does not get in sync", witness.host)
		}
		return nil
	}
	w.network.setCut(witness.host, etcdHost, false)
	w.await(inSync)
	time.Sleep(tick)
	share := pick(w, []float64{0, w.random.Float64()})
	w.note("etcd goes back to %.0f%% of its history", 100*share)
	w.etcd.restore(share)
	if n := pick(w, w.nodes); n.stop == nil && !w.skewed {
		// Only the default warm-up keeps it from serving an empty prefix before the others have written back.
		w.startWith(n, &readiness.Gate{WarmUp: 90 * time.Second})
	}
	w.pass(repairTime)
	w.await(inSync)
}

// pass lets time go by, with heartbeats.
func (w *world) pass(period time.Duration) {
	for end := time.Now().Add(period); time.Now().Before(end); {
		time.Sleep(tick)
		for _, s := range w.subjects {
			if !s.cancelled && !s.paused && !time.Now().Before(s.nextBeat) {
				w.beat(s)
			}
			w.checkAlways(s)
		}
	}
}

func (w *world) await(check func() error) {
	for deadline := time.Now().Add(settleTime); ; w.pass(tick) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			w.fail("%v", err)
		}
	}
}

func pick[T any](w *world, from []T) T { return from[w.random.IntN(len(from))] }

func (w *world) note(format string, args ...any) {
	w.story = append(w.story, fmt.Sprintf("%6.2f ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) fail(format string, args ...any) {
	w.note(format, args...)
	w.t.Fatalf("%s\n%s", fmt.Sprintf(format, args...), strings.Join(w.story, "\n"))
}

func (w *world) must(err error) {
	if err != nil {
		w.fail("%v", err)
	}
}

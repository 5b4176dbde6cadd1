package reliability_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/seed"
)

// shown is what a reader sees of an instance. The zero value is its absence.
type shown struct{ status, stamp string }

// writer changes its own instances one at a time, and so knows what a restart must show of them.
type writer struct {
	random    *rand.Rand
	instances []harness.Instance
	acked     map[string]shown
	writes    int
	// The write that the kill cut short may or may not have been stored.
	doubtfulID string
	doubtful   shown
}

func newWriter(t *testing.T, n int) *writer {
	w := &writer{random: seed.Rand(uint64(1 + n)), acked: map[string]shown{}}
	for range 8 {
		addr := harness.FreeAddr(t)
		w.instances = append(w.instances, harness.Instance{App: fmt.Sprint("churn-", n), ID: addr, Addr: addr, Duration: time.Hour})
	}
	return w
}

// write makes one random change, and returns what it should leave.
func (w *writer) write(eureka *harness.Eureka, instance harness.Instance) (shown, harness.Reply) {
	now, stamp := w.acked[instance.ID], strconv.Itoa(w.writes)
	switch choice := w.random.IntN(5); {
	case now == shown{} || choice == 0:
		if now.status == "" {
			now.status = "UP"
		}
		instance.Metadata = map[string]string{"stamp": stamp}
		return shown{now.status, stamp}, eureka.Post(instance)
	case choice == 1:
		return shown{now.status, stamp}, eureka.Do(http.MethodPut, instance.Path()+"/metadata?stamp="+stamp, "")
	case choice == 2:
		return shown{}, eureka.Do(http.MethodDelete, instance.Path(), "")
	case now.status == "UP":
		return shown{"OUT_OF_SERVICE", now.stamp}, eureka.Do(http.MethodPut, instance.Path()+"/status?value=OUT_OF_SERVICE", "")
	default:
		return shown{"UP", now.stamp}, eureka.Do(http.MethodDelete, instance.Path()+"/status", "")
	}
}

// run writes until the server dies, and counts what is acknowledged.
func (w *writer) run(t *testing.T, eureka *harness.Eureka, acks *atomic.Int64) {
	for ; ; w.writes++ {
		instance := w.instances[w.random.IntN(len(w.instances))]
		next, reply := w.write(eureka, instance)
		if err := reply.OK(); err != nil {
			if reply.Err == nil {
				t.Errorf("a write to %s was refused: %v", instance.ID, err)
			}
			w.doubtfulID, w.doubtful = instance.ID, next
			w.writes++
			return
		}
		w.acked[instance.ID] = next
		acks.Add(1)
	}
}

func (w *writer) check(listed map[string]harness.Listed) error {
	for _, instance := range w.instances {
		got := shown{listed[instance.ID].Status, listed[instance.ID].Metadata["stamp"]}
		if want := w.acked[instance.ID]; got != want && (instance.ID != w.doubtfulID || got != w.doubtful) {
			return fmt.Errorf("%s is %+v, but %+v was acknowledged", instance.ID, got, want)
		}
		w.acked[instance.ID] = got
	}
	return nil
}

func TestKillsUnderWriteLoadLoseNothing(t *testing.T) {
	m := startMesh(t)
	m.addLike(harness.Instance{App: "orders"}, 3)
	defer m.load("orders")()
	var writers []*writer
	for n := range 4 {
		writers = append(writers, newWriter(t, n))
	}
	random := seed.Rand(0)
	for kill := range 50 {
		// Envoy backs off before it reconnects, so without this it would meet few of the restored servers.
		if kill%2 == 0 {
			m.waitFollowing(kill)
		}
		var group sync.WaitGroup
		var acks atomic.Int64
		for _, w := range writers {
			group.Go(func() { w.run(t, m.eureka, &acks) })
		}
		enough := 1 + random.Int64N(80)
		harness.Eventually(t, func() error {
			if n := acks.Load(); n < enough {
				return fmt.Errorf("only %d writes were acknowledged", n)
			}
			return nil
		})
		time.Sleep(time.Duration(random.Int64N(int64(10 * time.Millisecond))))
		m.server.Kill()
		group.Wait()
		m.server.Launch().WaitHealthy()
		listed := m.listed()
		for _, w := range writers {
			if err := w.check(listed); err != nil {
				t.Fatalf("after kill %d: %v", kill+1, err)
			}
		}
		harness.Must(t, m.routed())
	}
	m.wantNoLeaseLost()
}

// waitFollowing returns once Envoy has had a change from the running server.
func (m *mesh) waitFollowing(round int) {
	m.t.Helper()
	probe := m.eureka.Register(harness.Instance{App: "probe", ID: strconv.Itoa(round), Addr: harness.FreeAddr(m.t)})
	m.envoy.WaitHosts("probe", probe.Addr)
	probe.Cancel()
}

// One UP instance in place of another leaves the hash as it was, so only the delta can tell a client.
func TestASwapIsStillInTheDeltaAfterAKill(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	eureka := server.Eureka()
	eureka.Register(harness.Instance{App: "orders", ID: "old", Addr: harness.FreeAddr(t)}).Cancel()
	eureka.Register(harness.Instance{App: "orders", ID: "new", Addr: harness.FreeAddr(t)})
	server.Restart()

	delta, _, err := harness.List[struct{ InstanceID, ActionType string }](eureka, "apps/delta")
	harness.Must(t, err)
	deleted := map[string]bool{}
	for _, instance := range delta {
		deleted[instance.InstanceID] = instance.ActionType == "DELETED"
	}
	if len(deleted) != 2 || !deleted["old"] || deleted["new"] {
		t.Errorf("the delta is %+v", delta)
	}
}

func TestAFreezeEvictsNoLiveInstance(t *testing.T) {
	m := startMesh(t, "--self-preservation=false")
	leases := m.add("orders", 4)
	defer m.load("orders")()

	// No heartbeat waits in a socket to hide the fault: the first comes after the server has woken.
	pause(leases)
	m.server.Freeze()
	harness.Consistently(t, 2*duration, m.routed)
	m.server.Resume()
	if listed := m.listed(); len(listed) != len(leases) {
		t.Fatalf("after waking it lists %v", listed)
	}

	// One did die meanwhile, and still goes.
	m.services["orders"] = leases[1:]
	for _, lease := range leases[1:] {
		lease.Resume()
	}
	m.wantNoLeaseLost()
	harness.Eventually(t, m.routed)
	m.wantNoLeaseLost()
}

func TestAFreezeUsesUpNoWarmUp(t *testing.T) {
	t.Parallel()
	const warmUp = 8 * time.Second
	server := harness.StartServer(t, "--warm-up", warmUp.String())
	harness.Must(t, server.Eureka().Post(harness.Instance{App: "orders", Addr: harness.FreeAddr(t)}).OK())
	server.Stop()
	harness.Must(t, os.Remove(filepath.Join(server.DataDir, "complete")))
	server.Launch().WaitHealthy().Freeze()
	time.Sleep(warmUp)
	server.Resume()
	harness.Consistently(t, time.Second, func() error { return server.Get("/readyz").HasStatus(http.StatusServiceUnavailable) })
}

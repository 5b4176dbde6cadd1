package mainjob

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const (
	// A request sent this long after a backend's exit must not fail.
	settle = 100 * time.Millisecond
	// Eviction may be this late on a busy machine. It is a third of the lease
	// below, so a doubled lease or a slow sweep still fails.
	lateness = time.Second
)

func shortLease(app, addr string) harness.Instance {
	return harness.Instance{App: app, Addr: addr, Interval: time.Second, Duration: 3 * time.Second}
}

func TestKilledBackendIsHiddenAndThenEvicted(t *testing.T) {
	inMesh(t, func(t *testing.T, m mesh) {
		a, _ := m.add(t, "orders", "a")
		b, _ := m.add(t, "orders", "b")
		victim := harness.NewBackend(t, "victim")
		process := victim.Spawn()
		lease := m.eureka.Register(shortLease("orders", victim.Addr))
		m.expectTraffic(t, "orders", a, b, victim)
		load := harness.StartLoad(t, m.envoy.Request("orders", "/?delay=10ms"))
		harness.Must(t, load.Next(30).OK())
		interrupted := m.holdPostAt(t, victim, a, b)

		exited := process.Kill()
		earliest, latest := lease.Pause()

		// Looking from just before the deadline is enough to catch an early eviction.
		time.Sleep(time.Until(earliest) - 50*time.Millisecond)
		m.envoy.WaitHosts("orders", a.Addr, b.Addr)
		if gone := time.Now(); gone.Before(earliest) || gone.After(latest.Add(lateness)) {
			t.Errorf("the endpoint left %v after its lease's deadline, want 0 to %v", gone.Sub(earliest), lateness)
		}
		load.Next(30)
		harness.Must(t, load.Stop().Since(exited.Add(settle)).OK())
		if reply := <-interrupted; reply.OK() == nil {
			t.Errorf("the POST that the killed backend was handling was answered by %q", reply.Backend())
		}
		expectEachPostOnce(t, a, b, victim)
	})
}

// holdPostAt sends slow POSTs until the target is in the middle of one.
func (m mesh) holdPostAt(t *testing.T, target *harness.Backend, others ...*harness.Backend) <-chan harness.Reply {
	t.Helper()
	for attempt := range 100 {
		id := fmt.Sprint("held-", attempt)
		request := m.envoy.Request("orders", "/?delay=10s")
		request.Method, request.Body, request.Header = http.MethodPost, id, http.Header{harness.RequestHeader: {id}}
		reply := make(chan harness.Reply, 1)
		go func() { reply <- request.Send() }()

		hasIt := func(backend *harness.Backend) bool { return slices.Contains(postIDs(backend), id) }
		harness.Eventually(t, func() error {
			if !hasIt(target) && !slices.ContainsFunc(others, hasIt) {
				return fmt.Errorf("no backend has received %s", id)
			}
			return nil
		})
		if hasIt(target) {
			return reply
		}
	}
	t.Fatalf("no POST went to %s", target.Name)
	return nil
}

func postIDs(backend *harness.Backend) []string {
	var ids []string
	for _, received := range backend.Received() {
		if received.Method == http.MethodPost {
			ids = append(ids, received.Header.Get(harness.RequestHeader))
		}
	}
	return ids
}

func expectEachPostOnce(t *testing.T, backends ...*harness.Backend) {
	t.Helper()
	receiver := map[string]string{}
	for _, backend := range backends {
		for _, id := range postIDs(backend) {
			if first, seen := receiver[id]; seen {
				t.Errorf("POST %s was delivered to %s and to %s", id, first, backend.Name)
			}
			receiver[id] = backend.Name
		}
	}
}

// Their leases outlast the test, so the proxy alone must hide them.
func TestTwoOfThreeKilledFailNoNewRequest(t *testing.T) {
	inMesh(t, func(t *testing.T, m mesh) {
		survivor, _ := m.add(t, "orders", "survivor")
		a, b := harness.NewBackend(t, "a"), harness.NewBackend(t, "b")
		processA, processB := a.Spawn(), b.Spawn()
		m.eureka.Register(harness.Instance{App: "orders", Addr: a.Addr})
		m.eureka.Register(harness.Instance{App: "orders", Addr: b.Addr})
		m.expectTraffic(t, "orders", survivor, a, b)
		load := harness.StartLoad(t, m.envoy.Request("orders", "/"))
		harness.Must(t, load.Next(30).OK())

		processA.Kill()
		exited := processB.Kill()

		m.waitEjected(t, "orders", 2)
		load.Next(150)
		harness.Must(t, load.Stop().Since(exited.Add(settle)).OK())
		harness.Must(t, m.envoy.HasHosts("orders", survivor.Addr, a.Addr, b.Addr))
		expectEachPostOnce(t, survivor, a, b)
	})
}

func TestHangingConnectionsFailNoRequest(t *testing.T) {
	inMesh(t, func(t *testing.T, m mesh) {
		a, _ := m.add(t, "orders", "a")
		b, _ := m.add(t, "orders", "b")
		m.expectTraffic(t, "orders", a, b)
		load := harness.StartLoad(t, m.envoy.Request("orders", "/"))

		m.eureka.Register(harness.Instance{App: "orders", Addr: harness.StartBlackhole(t)})

		m.waitEjected(t, "orders", 1)
		load.Next(50)
		harness.Must(t, load.Stop().OK())
		// Envoy 1.36 counts the attempt as idle, not as timed out. Either way it failed, and nothing refused it.
		if m.envoy.Stat(`^cluster\.orders\.upstream_cx_connect_fail$`) == 0 || m.envoy.Stat(`^cluster\.orders\.upstream_cx_destroy_remote$`) > 0 {
			t.Error("no connection timed out, so none hung")
		}
		expectEachPostOnce(t, a, b)
	})
}

// waitEjected also counts a host that fails its checks. Rollcall may have it checked before Envoy ejects it.
func (m mesh) waitEjected(t *testing.T, service string, want int) {
	t.Helper()
	harness.Eventually(t, func() error {
		stat := func(name string) int { return m.envoy.Stat(`^cluster\.` + service + `\.membership_` + name + `$`) }
		if got := stat("total") - stat("healthy"); got != want {
			return fmt.Errorf("%d hosts of %s get no traffic, want %d", got, service, want)
		}
		return nil
	})
}

package reliability_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// restartEmpty returns once the new server has noticed the fleet.
func (m *mesh) restartEmpty() {
	m.server.Kill()
	m.server.DataDir = m.t.TempDir()
	m.server.Launch().WaitLog("warming up")
	// A Kubernetes Service with a Spring server's probe must go on sending it registrations.
	harness.Must(m.t, m.server.Get("/actuator/health/readiness").OK())
}

// watchWarmUp fails if Envoy or a Eureka client is given less than the whole fleet before the warm-up ends.
func (m *mesh) watchWarmUp(limit time.Duration) {
	m.t.Helper()
	want := 0
	for _, leases := range m.services {
		want += len(leases)
	}
	harness.Within(m.t, limit, func() error {
		harness.Must(m.t, m.routed())
		if reply := m.eureka.Do(http.MethodGet, "apps", ""); reply.Status == http.StatusServiceUnavailable {
			return errors.New("still warming up")
		}
		if listed := m.listed(); len(listed) != want {
			m.t.Fatalf("the first list has %d of %d instances", len(listed), want)
		}
		return nil
	})
	m.waitFollowing(0)
	harness.Must(m.t, m.routed())
}

func TestAnEmptyRestartFailsNoRequest(t *testing.T) {
	m := startMesh(t)
	// The quick service is back in a second, which must not be taken for everyone. The other has default timings.
	m.add("quick", 3)
	m.addLike(harness.Instance{App: "slow"}, 3)
	defer m.load("quick")()
	defer m.load("slow")()
	m.restartEmpty()
	m.watchWarmUp(time.Minute) // well short of the limit
}

func TestAProxyAloneStartsAWarmUp(t *testing.T) {
	m := startMesh(t, "--warm-up=30s")
	leases := m.addLike(harness.Instance{App: "orders", Interval: 10 * time.Second, Duration: 30 * time.Second}, 2)
	defer m.load("orders")()
	pause(leases)
	m.restartEmpty()
	for _, lease := range leases {
		harness.Must(t, m.routed())
		harness.Must(t, lease.Renew().OK())
		lease.Resume()
	}
	m.watchWarmUp(harness.Patience)
}

func TestAWarmUpThatNobodyRegistersWithLastsItsWholeLimit(t *testing.T) {
	const limit = 9 * time.Second
	m := startMesh(t, "--warm-up="+limit.String())
	pause(m.add("orders", 1))
	began := time.Now()
	m.restartEmpty()
	harness.Eventually(t, func() error {
		routed := m.routed()
		if routed != nil && time.Since(began) < limit {
			t.Fatalf("after %v: %v", time.Since(began), routed)
		}
		return m.server.Get("/readyz").OK()
	})
	if took := time.Since(began); took < limit {
		t.Errorf("the warm-up ended after %v", took)
	}
}

func TestARestartAfterTheLastInstanceLeftServesAtOnce(t *testing.T) {
	m := startMesh(t)
	m.add("orders", 1)[0].Cancel()
	delete(m.services, "orders")
	m.server.Restart()
	m.add("carts", 1)
	if log := m.server.Log(); strings.Contains(log, "warming up") {
		t.Errorf("the server warmed up:\n%s", log)
	}
}

func TestAKillDuringAWarmUpStartsItAgain(t *testing.T) {
	m := startMesh(t, "--warm-up=15s")
	early, late := m.add("early", 2), m.add("late", 2)
	defer m.load("late")()
	pause(late)
	m.restartEmpty()
	for _, lease := range early {
		harness.Must(t, lease.Renew().OK())
	}

	m.server.Kill()
	m.server.Launch().WaitHealthy()
	if reply := m.eureka.Do(http.MethodGet, "apps", ""); reply.Status != http.StatusServiceUnavailable {
		t.Fatalf("half a fleet was served: status %d, %s", reply.Status, reply.Body)
	}
	for _, lease := range late {
		lease.Resume()
	}
	m.watchWarmUp(harness.Patience)

	m.server.Kill()
	m.server.Launch().WaitHealthy()
	if listed := m.listed(); len(listed) != 4 {
		t.Errorf("a restart after the warm-up lists %v", listed)
	}
}

func TestAnEmptyStartServesAtOnce(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		flags          []string
		heartbeatFirst bool
	}{
		"on loopback, to a new user":      {},
		"under a fleet, if it is told to": {[]string{"--warm-up=0"}, true},
	} {
		t.Run(name, func(t *testing.T) {
			server := harness.NewServer(t, test.flags...).Launch().WaitHealthy()
			eureka, instance := server.Eureka(), harness.Instance{App: "orders", Addr: harness.FreeAddr(t)}
			if !test.heartbeatFirst {
				harness.Must(t, eureka.Post(instance).OK())
			}
			if reply := eureka.Do(http.MethodPut, "apps/ORDERS/unknown", ""); reply.Status != http.StatusNotFound {
				t.Errorf("a heartbeat for no lease got %+v", reply)
			}
			harness.Must(t, eureka.Do(http.MethodGet, "apps", "").OK())
		})
	}
}

package reliability_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const (
	// margin keeps a check that starts before a deadline from ending after it.
	margin = time.Second
	// onTime is how late an eviction may reach Envoy on a busy machine. A hold lasts far longer.
	onTime = 3 * time.Second
)

func TestATotalCutEvictsNothing(t *testing.T) {
	m := startMesh(t)
	// Through a link that can be cut. One service's leases run out before the others even fall silent.
	link := harness.StartRelay(t, m.server.EurekaAddr)
	m.eureka = harness.NewEureka(t, "http://"+link.Addr+"/eureka/")
	leases := slices.Concat(
		m.add("brief", 2),
		m.addLike(harness.Instance{App: "orders", Interval: interval, Duration: 12 * time.Second}, 8),
		m.addLike(harness.Instance{App: "billing", Interval: interval, Duration: 12 * time.Second}, 8),
	)
	defer m.load("brief")()
	defer m.load("orders")()
	m.wantNoLeaseLost()

	link.Cut()
	_, last := pause(leases)
	harness.Consistently(t, time.Until(last)+onTime, m.routed)
	m.server.WaitLog("no heartbeat at all")

	link.Heal()
	for _, lease := range leases {
		harness.Must(t, lease.Renew().OK())
		lease.Resume()
		time.Sleep(interval / time.Duration(len(leases)))
	}
	harness.Consistently(t, duration+margin, m.routed)
	m.wantNoLeaseLost()
}

func TestASiteThatIsCutOffKeepsItsEndpoints(t *testing.T) {
	m := startMesh(t)
	remote := slices.Concat(m.add("remote-a", 6), m.add("remote-b", 6))
	m.add("local", 20)
	defer m.load("remote-a")()

	_, last := pause(remote)
	harness.Consistently(t, time.Until(last)+duration, m.routed)
	m.server.WaitLog("no instance of its service is renewing")
	m.wantNoLeaseLost()
}

func TestAThirdOfEachAppGoesOnTime(t *testing.T) {
	m := startMesh(t)
	var dead []*harness.Lease
	for _, service := range []string{"orders", "billing", "search"} {
		dead = append(dead, m.add(service, 12)[:4]...)
	}
	defer m.load("orders")()

	first, last := pause(dead)
	harness.Consistently(t, time.Until(first)-margin, m.routed)
	for service, leases := range m.services {
		m.services[service] = leases[4:]
	}
	harness.Within(t, time.Until(last)+onTime, m.routed)
	m.server.WaitLog("self-preservation is on")
	m.wantNoLeaseLost()
}

func TestMostOfALargeAppIsHeldAndThenGoes(t *testing.T) {
	const hold = 7 * time.Second
	m := startMesh(t, "--self-preservation-short-hold", hold.String())
	leases := m.add("orders", 20)
	m.wantNoLeaseLost() // or those that registered later would count as replacing the earlier
	defer m.load("orders")()

	first, last := pause(leases[4:])
	harness.Consistently(t, time.Until(first)+hold-margin, m.routed)
	m.server.WaitLog("under half of its service is renewing")
	m.services["orders"] = leases[:4]
	harness.Within(t, time.Until(last)+hold+onTime, m.routed)
	m.wantNoLeaseLost()
}

func TestASmallOutageFailsNoRequest(t *testing.T) {
	for name, fleet := range map[string]struct{ services, each, others int }{
		"3 of 3": {1, 3, 0}, "9 of 9": {3, 3, 0}, "12 of 82": {2, 6, 70},
	} {
		t.Run(name, func(t *testing.T) {
			m := startMesh(t)
			var cut []*harness.Lease
			for n := range fleet.services {
				cut = append(cut, m.add(fmt.Sprint("cut-", n), fleet.each)...)
			}
			if fleet.others > 0 {
				m.add("others", fleet.others)
			}
			m.wantNoLeaseLost()
			defer m.load("cut-0")()

			_, last := pause(cut)
			harness.Consistently(t, time.Until(last)+onTime, m.routed)
			m.server.WaitLog("its port does not refuse connections")
			m.wantNoLeaseLost()
		})
	}
}

func TestASmallServiceWhoseProcessesWereKilledGoesOnTime(t *testing.T) {
	m := startMesh(t)
	leases := m.add("orders", 3)
	m.wantNoLeaseLost()

	first, last := m.kill(leases)
	harness.Consistently(t, time.Until(first)-margin, m.routed)
	m.services["orders"] = nil
	harness.Within(t, time.Until(last)+onTime, m.routed)
}

func TestUnderTheGuardALoneCrashAndReplacedLeasesGo(t *testing.T) {
	m := startMesh(t)
	remote, lone := m.add("remote", 12), m.add("lone", 1)
	m.add("local", 2)
	m.wantNoLeaseLost()
	pause(remote)
	m.server.WaitLog("no instance of its service is renewing")

	_, last := pause(lone) // its port still answers
	m.services["lone"] = nil
	harness.Within(t, time.Until(last)+onTime, m.routed)

	m.services["remote"] = nil
	for range remote {
		backend := harness.StartBackend(t, "replacement")
		replacement := m.eureka.Register(harness.Instance{App: "remote", Addr: backend.Addr, Interval: interval, Duration: duration})
		m.services["remote"] = append(m.services["remote"], replacement)
	}
	harness.Within(t, duration+onTime, m.routed)
}

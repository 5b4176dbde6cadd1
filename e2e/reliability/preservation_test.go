package reliability_test

import (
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
	defer m.load("orders")()

	first, last := pause(leases[4:])
	harness.Consistently(t, time.Until(first)+hold-margin, m.routed)
	m.server.WaitLog("under half of its service is renewing")
	m.services["orders"] = leases[:4]
	harness.Within(t, time.Until(last)+hold+onTime, m.routed)
	m.wantNoLeaseLost()
}

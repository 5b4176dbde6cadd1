// Package reliability_test crashes, freezes, starves and cuts off the built binary while traffic runs through Envoy.
//
// A test that has a fleet fails if one request does. The promises of docs/reliability.md are held by:
//
//   - acknowledged writes survive kill -9: TestKillsUnderWriteLoadLoseNothing, TestASwapIsStillInTheDeltaAfterAKill
//   - bad disks: TestAFullDiskStillTakesDrainsAndCancels, TestADiskThatTakesNoWrite, TestADamagedHeaderLosesNoDrain,
//     TestABadDirectoryIsRefusedAndLeftUntouched; also TestHungDisk in the store, and e2e/interop/disk
//   - no partial view after an empty start: TestAnEmptyRestartFailsNoRequest, TestAProxyAloneStartsAWarmUp,
//     TestAKillDuringAWarmUpStartsItAgain
//   - freezes: TestAFreezeEvictsNoLiveInstance, TestAFreezeUsesUpNoWarmUp
//   - self-preservation: TestATotalCutEvictsNothing, TestASiteThatIsCutOffKeepsItsEndpoints,
//     TestAThirdOfEachAppGoesOnTime, TestMostOfALargeAppIsHeldAndThenGoes, TestASmallOutageFailsNoRequest
//
// The tests of registry, the store and internal/readiness run the real timings on a simulated clock.
package reliability_test

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Short leases, with room for a busy machine to delay a heartbeat.
const (
	interval = time.Second
	duration = 5 * time.Second
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "4"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// mesh is a server, a sidecar, and services with a real backend for each instance.
type mesh struct {
	t        *testing.T
	server   *harness.Server
	eureka   *harness.Eureka
	envoy    *harness.Envoy
	services map[string][]*harness.Lease
	backends map[string]*harness.Backend // by address
}

func startMesh(t *testing.T, flags ...string) *mesh {
	t.Parallel()
	server := harness.StartServer(t, flags...)
	return &mesh{
		t: t, server: server, eureka: server.Eureka(), services: map[string][]*harness.Lease{}, backends: map[string]*harness.Backend{},
		envoy: harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}}),
	}
}

// add starts instances with short leases.
func (m *mesh) add(service string, count int) []*harness.Lease {
	return m.addLike(harness.Instance{App: service, Interval: interval, Duration: duration}, count)
}

// addLike starts copies of an instance, and returns all of its service once Envoy routes to them.
func (m *mesh) addLike(instance harness.Instance, count int) []*harness.Lease {
	service := instance.App
	for range count {
		backend := harness.StartBackend(m.t, fmt.Sprint(service, "-", len(m.services[service])))
		instance.Addr, m.backends[backend.Addr] = backend.Addr, backend
		m.services[service] = append(m.services[service], m.eureka.Register(instance))
	}
	m.envoy.WaitRoute(service)
	m.envoy.WaitHosts(service, addrs(m.services[service])...)
	return m.services[service]
}

func addrs(leases []*harness.Lease) []string {
	var addrs []string
	for _, lease := range leases {
		addrs = append(addrs, lease.Addr)
	}
	return addrs
}

// load sends steady traffic to a service until stop, which fails the test if any request has.
// Defer it, so that it comes before the backends close.
func (m *mesh) load(service string) (stop func()) {
	load := harness.StartLoad(m.t, m.envoy.Request(service, "/"))
	return func() {
		load.Next(20)
		if err := load.Stop().OK(); err != nil {
			m.t.Errorf("traffic to %s: %v", service, err)
		}
	}
}

// routed returns nil if Envoy has exactly the instances in m.services.
func (m *mesh) routed() error {
	var errs []error
	for service, leases := range m.services {
		errs = append(errs, m.envoy.HasHosts(service, addrs(leases)...))
	}
	return errors.Join(errs...)
}

func (m *mesh) wantNoLeaseLost() {
	m.t.Helper()
	for _, leases := range m.services {
		harness.WantNoLeaseLost(m.t, leases...)
	}
}

// pause stops heartbeats, and returns the bounds of the leases' deadlines.
func pause(leases []*harness.Lease) (first, last time.Time) {
	for _, lease := range leases {
		earliest, latest := lease.Pause()
		if first.IsZero() || earliest.Before(first) {
			first = earliest
		}
		if latest.After(last) {
			last = latest
		}
	}
	return first, last
}

// kill is pause, with ports that refuse connections.
func (m *mesh) kill(leases []*harness.Lease) (first, last time.Time) {
	for _, lease := range leases {
		m.backends[lease.Addr].Close()
	}
	return pause(leases)
}

func (m *mesh) listed() map[string]harness.Listed {
	m.t.Helper()
	listed, err := m.eureka.Instances()
	harness.Must(m.t, err)
	return listed
}

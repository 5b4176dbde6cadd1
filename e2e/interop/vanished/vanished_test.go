//go:build interop && linux

// Package vanished takes machines off the network under a real Envoy. It runs in a network namespace of its own.
package vanished

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const inside = "VANISHED_IN_NAMESPACE"

func TestVanishedMachines(t *testing.T) {
	if os.Getenv(inside) == "" {
		self, err := os.Executable()
		harness.Must(t, err)
		child := harness.Start(t, harness.Command{
			Path: "unshare", Args: []string{"--map-root-user", "--net", self, "-test.v", "-test.parallel=2"},
			Env: []string{inside + "=1", "ROLLCALL_BIN=" + harness.Binary(t), "ENVOY=" + harness.EnvoyBinary(t)},
		})
		if code := child.Wait(); code != 0 {
			t.Fatalf("exit code %d", code)
		}
		t.Log(child.Log())
		return
	}
	// Packets for an address that no machine has leave by this link, and nothing comes back.
	ip(t, "link set lo up", "link add void type veth peer name beyond", "link set void arp off up", "link set beyond up",
		"address add 10.9.0.1/16 dev void")
	for name, test := range map[string]func(*testing.T){
		"requests on pooled connections are answered": pooledConnections,
		"held leases cost nothing":                    heldLeases,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

func ip(t *testing.T, commands ...string) {
	t.Helper()
	for _, command := range commands {
		harness.Expect(t, harness.Run(t, harness.Command{Path: "ip", Args: strings.Fields(command)}), 0)
	}
}

type machine struct {
	route string
	lease *harness.Lease
}

var machinesMade atomic.Int32

// startFleet starts a sidecar, and a service of so many machines.
func startFleet(t *testing.T, size int, lease time.Duration) (*harness.Envoy, []machine) {
	server := harness.StartServer(t)
	machines, addrs := make([]machine, size), make([]string, size)
	for i := range machines {
		address := fmt.Sprint("10.9.1.", machinesMade.Add(1))
		machines[i].route, addrs[i] = "local "+address+" dev lo src 10.9.0.1", address+":8080"
		ip(t, "route add "+machines[i].route)
		backend := harness.NewBackend(t, address)
		backend.Addr = addrs[i]
		backend.Serve(nil)
		machines[i].lease = server.Eureka().Register(harness.Instance{App: "orders", Addr: addrs[i], Interval: time.Second, Duration: lease})
	}
	// An instance that registered after a lease's last heartbeat would count as its replacement.
	for _, m := range machines {
		harness.Must(t, m.lease.Renew().OK())
	}
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}})
	envoy.WaitHosts("orders", addrs...)
	envoy.WaitRoute("orders")
	return envoy, machines
}

func (m machine) vanish(t *testing.T) {
	ip(t, "route del "+m.route)
	m.lease.Pause()
}

func pooledConnections(t *testing.T) {
	envoy, machines := startFleet(t, 3, 90*time.Second)
	var calls harness.Calls
	var caller sync.WaitGroup
	// Slow requests leave several connections to each machine, and the load keeps them from going idle for long.
	load := harness.StartLoad(t, envoy.Request("orders", "/?delay=100ms"))
	load.Next(30)
	caller.Go(func() { calls = envoy.Request("orders", "/").Pace(30, 150) })
	load.Next(8)

	machines[0].vanish(t)

	caller.Wait()
	calls = append(calls, load.Stop()...)
	longest := time.Duration(0)
	for _, call := range calls {
		longest = max(longest, call.Took)
	}
	t.Logf("%d of %d requests failed, and the longest took %v", len(calls.Failed()), len(calls), longest)
	if longest < 10*time.Second || longest > 25*time.Second {
		t.Error("want a request lost on a pooled connection, and its answer within 25 s")
	}
}

func heldLeases(t *testing.T) {
	envoy, machines := startFleet(t, 18, 8*time.Second)
	var deadline time.Time
	// Removing twelve routes takes long enough on a slow machine that the leases would not fall silent together.
	for _, m := range machines[:12] {
		_, deadline = m.lease.Pause()
	}
	for _, m := range machines[:12] {
		m.vanish(t)
	}
	time.Sleep(time.Until(deadline))

	harness.Must(t, envoy.Request("orders", "/").Pace(30, 150).OK())
	if hosts := envoy.Stat(`^cluster\.orders\.membership_total$`); hosts != 18 {
		t.Errorf("the proxy has %d hosts, so the leases were not held", hosts)
	}
	if hung := envoy.Stat(`^cluster\.orders\.upstream_(cx_connect_timeout|rq_retry)$`); hung > 0 {
		t.Errorf("%d requests went to a machine that has vanished", hung)
	}
}

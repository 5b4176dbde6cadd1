package peers_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestAStalledPeerSlowsNoClientAndItsLateMessagesReviveNothing(t *testing.T) {
	t.Parallel()
	m := newMesh(t, 2)
	m.Start()
	instance := harness.Instance{App: "orders", Addr: harness.FreeAddr(t)}
	lease := m.Nodes[0].Eureka().Register(instance)
	m.await(t, lease.ID, "UP")

	// Every one of these is answered while the link carries nothing.
	m.between(0, 1, (*harness.Relay).Stall)
	for range 20 {
		lease.SetStatus("UP")
		harness.Must(t, lease.Renew().OK())
	}
	lease.Pause()
	harness.Must(t, m.Nodes[1].Eureka().Do("DELETE", lease.Path(), "").OK())
	marker := m.Nodes[0].Eureka().Register(harness.Instance{App: "marker", Addr: harness.FreeAddr(t)})

	m.links[0][1].Heal()
	harness.Eventually(t, func() error {
		harness.Must(t, m.Nodes[1].Eureka().HasStatus(lease.ID, harness.Absent))
		return m.HaveStatus(marker.ID, "UP")
	})
	m.await(t, lease.ID, harness.Absent)
}

func TestAPartitionLongerThanALeaseHealsWithTheDrainInPlace(t *testing.T) {
	t.Parallel()
	m := newMesh(t, 3)
	m.Start()
	lease := m.Nodes[0].Eureka().Register(harness.Instance{App: "orders", Addr: harness.FreeAddr(t), Interval: time.Second, Duration: 5 * time.Second})
	m.await(t, lease.ID, "UP")
	m.Isolate(2)
	cutOff := m.Nodes[2].Eureka()
	harness.Must(t, cutOff.Do("PUT", lease.Path()+"/status?value=OUT_OF_SERVICE", "").OK())
	harness.Eventually(t, func() error { return cutOff.HasStatus(lease.ID, harness.Absent) })
	m.Heal(2)
	m.await(t, lease.ID, "OUT_OF_SERVICE")
	if n := lease.Reregistrations(); n > 0 {
		t.Errorf("one node's eviction spread: the instance registered again %d times", n)
	}
}

// clusterOf is what a node reports of the others.
func clusterOf(node *harness.Server) (cluster clusterStatus, err error) {
	var status struct{ Cluster clusterStatus }
	err = node.Get("/api/v1/status").JSON(&status)
	return status.Cluster, err
}

type clusterStatus struct {
	Mode, Problem string
	SyncedAt      time.Time
	Members       []struct {
		Problem       string
		PolicyDiffers bool
	}
}

func awaitCluster(t *testing.T, node *harness.Server, wanted func(clusterStatus) bool) {
	t.Helper()
	harness.Eventually(t, func() error {
		cluster, err := clusterOf(node)
		if err == nil && !wanted(cluster) {
			err = fmt.Errorf("the node reports %+v", cluster)
		}
		return err
	})
}

func TestPeersHealthAndPolicyAreReported(t *testing.T) {
	t.Parallel()
	m := newMesh(t, 2)
	m.Nodes[1].WriteConfig("services:\n  orders:\n    timeouts: {request: 7s}\n")
	m.Start()
	awaitCluster(t, m.Nodes[0], func(c clusterStatus) bool {
		return c.Mode == "peer" && len(c.Members) == 1 && c.Members[0].Problem == "" && c.Members[0].PolicyDiffers
	})
	m.Isolate(1)
	awaitCluster(t, m.Nodes[0], func(c clusterStatus) bool { return c.Members[0].Problem != "" && c.Problem != "" })
}

func TestProxiesSpreadOutAgainAfterARestart(t *testing.T) {
	t.Parallel()
	f := direct(t, 2, "--xds-max-connection-age", "2s")
	f.Start()
	backend := harness.StartBackend(t, "orders")
	f.Eureka(t, 0).Register(harness.Instance{App: "orders", Addr: backend.Addr})
	f.Nodes[1].Stop()
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{f.Nodes[0].XDSAddr, f.Nodes[1].XDSAddr}})
	envoy.WaitRoute("orders")
	load := harness.StartLoad(t, envoy.Request("orders", "/"))

	f.Nodes[1].Start()
	awaitProxies(t, f.Nodes[1], func(p proxies) bool { return p.InSync > 0 })
	harness.Must(t, load.Stop().OK())
}

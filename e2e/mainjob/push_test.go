package mainjob

import (
	"maps"
	"slices"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestOnlyAChangedServiceIsPushed(t *testing.T) {
	inMesh(t, func(t *testing.T, m mesh) {
		orders, lease := m.add(t, "orders", "orders")
		billing, _ := m.add(t, "billing", "billing")
		m.expectTraffic(t, "orders", orders)
		m.expectTraffic(t, "billing", billing)
		before := m.updates(t)
		if before["cluster.orders.update_success"] == 0 || before["cluster_manager.cds.update_success"] == 0 {
			t.Fatalf("the proxy does not count the updates that this test watches: %v", before)
		}

		for range 20 {
			harness.Must(t, lease.Renew().OK())
			harness.Must(t, m.eureka.Post(lease.Instance).OK())
		}
		m.eureka.Register(harness.Instance{App: "orders", Addr: harness.FreeAddr(t), Status: "STARTING"}).Cancel()

		// The stream is ordered, so any push for the above comes before this one.
		second, _ := m.add(t, "billing", "second")
		m.expectTraffic(t, "billing", billing, second)

		want := maps.Clone(before)
		want["cluster.billing.update_success"]++
		if got := m.updates(t); !maps.Equal(got, want) {
			t.Errorf("updates accepted:\n got %v\nwant %v", got, want)
		}
	})
}

// updates counts what the proxy has accepted: clusters, listeners, routes and
// each service's endpoints.
func (m mesh) updates(t *testing.T) map[string]int {
	t.Helper()
	stats, err := m.envoy.Stats(`\.update_success$`)
	harness.Must(t, err)
	return stats
}

func TestEDSOnlyExample(t *testing.T) {
	overVariants(t, func(t *testing.T, variant harness.Variant) {
		server := harness.StartServer(t)
		envoy := harness.StartEnvoy(t, harness.EnvoyOptions{File: "eds-only.yaml", XDS: []string{server.XDSAddr}, Variant: variant})
		m := mesh{server: server, eureka: server.Eureka(), envoy: envoy}

		a, leaseA := m.add(t, "orders", "a")
		b, leaseB := m.add(t, "orders", "b")
		m.add(t, "billing", "billing")
		m.expectTraffic(t, "orders", a, b)
		leaseA.Cancel()
		m.expectTraffic(t, "orders", b)
		leaseB.Cancel()
		envoy.WaitHosts("orders")

		clusters, err := envoy.Clusters()
		harness.Must(t, err)
		if _, ok := clusters["billing"]; ok {
			t.Errorf("the proxy got a cluster that its own file does not have: %v", slices.Sorted(maps.Keys(clusters)))
		}
	})
}

package catalog_test

import (
	"bytes"
	"net/netip"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

// inUS is a registry as the region us.
type inUS struct{ *registry.Registry }

func (r inUS) Watch(changed func(workload.Change)) func() {
	return r.Registry.Watch(func(change workload.Change) {
		change.Workload.Region = "us"
		changed(change)
	})
}

func TestAnotherRegionDecidesNothingHere(t *testing.T) {
	f, us := &fixture{tb: t, reg: registry.New(registry.Options{})}, &fixture{tb: t, reg: registry.New(registry.Options{})}
	checkedAt := func(path, ip string) *registry.Instance {
		i := instance("orders", ip, ip, "version=v2")
		i.HealthCheckURL = "http://" + ip + path
		return i
	}
	f.register(checkedAt("/here", "192.0.2.1"))
	us.register(checkedAt("/abroad", "192.0.2.2"), checkedAt("/abroad", "192.0.2.3"))
	f.Catalog = catalog.New(catalog.Options{Policy: parsePolicy(t, "services: {orders: {failover: [us], health-check: {}}}")}, f.reg, inUS{us.reg})

	if cluster := f.open(sidecarNode).Get(cds("orders")); !bytes.Contains(cluster.Body.GetValue(), []byte("/here")) {
		t.Error("this region's instances are not checked at their own path")
	}
	for addr, want := range map[string]string{"192.0.2.1:80": "v2", "192.0.2.2:80": "v2@us"} {
		if got, _ := f.Reported(snapshot.Outcome{Cluster: "orders", Endpoint: netip.MustParseAddrPort(addr)}); got.Version != want {
			t.Errorf("calls to %s count for version %q, want %q", addr, got.Version, want)
		}
	}
}

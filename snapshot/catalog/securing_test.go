package catalog_test

import (
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

func TestSuspectsAreAvoidedUncheckedWhileAServiceGainsTLS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "").run()
		dead, plain, secure := instance("orders", "a", "10.0.0.1"), instance("orders", "b", "10.0.0.2"), instance("orders", "c", "10.0.0.3")
		secure.SecurePort.Number, secure.SecurePort.Enabled = 443, true
		f.register(dead, plain)
		p := f.open(sidecarNode)
		report := func(addr string) {
			f.Suspect(catalog.Evidence{Cluster: "orders", Endpoint: netip.MustParseAddrPort(addr), Suspicion: snapshot.Unreachable})
		}
		report("10.0.0.1:80")
		wantChecks(t, p.assignment("orders"), "[10.0.0.1]")

		f.register(secure)
		synctest.Wait()
		wantChecks(t, p.assignment("orders"), "[]")
		if status := p.assignment("orders").Endpoints[0].LbEndpoints[0].HealthStatus; status != corev3.HealthStatus_DEGRADED {
			t.Errorf("the unchecked suspect is %v", status)
		}
		report("10.0.0.3:443") // by a proxy that still has the old cluster

		f.wait(10*time.Second, dead, plain, secure)
		wantChecks(t, p.assignment("orders"), "[10.0.0.1]")
	})
}

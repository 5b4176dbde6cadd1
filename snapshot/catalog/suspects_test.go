package catalog_test

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

func wantChecks(t *testing.T, assignment *endpointv3.ClusterLoadAssignment, want string) {
	t.Helper()
	var checked []string
	for _, e := range assignment.Endpoints[0].LbEndpoints {
		if !e.GetEndpoint().GetHealthCheckConfig().GetDisableActiveHealthCheck() {
			checked = append(checked, e.GetEndpoint().GetAddress().GetSocketAddress().GetAddress())
		}
	}
	if got := fmt.Sprint(checked); got != want {
		t.Fatalf("%s are checked, want %s", got, want)
	}
}

func TestReportsDoubtAtMostHalfOfAServiceAndOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "").run()
		all := []*registry.Instance{instance("orders", "a", "10.0.0.1"), instance("orders", "b", "10.0.0.2"), instance("orders", "c", "10.0.0.3")}
		f.register(all...)
		p := f.open(sidecarNode)
		report := func(ip string, grpc bool) {
			f.Suspect(catalog.Evidence{Cluster: "orders", Endpoint: netip.MustParseAddrPort(ip + ":80"), GRPC: grpc, Suspicion: snapshot.Unanswering})
		}
		wantChecked := func(want string) {
			t.Helper()
			wantChecks(t, p.assignment("orders"), want)
		}
		report("10.0.0.9", false)
		report("10.0.0.1", true)
		wantChecked("[]")
		report("10.0.0.1", false)
		report("10.0.0.2", false)
		wantChecked("[10.0.0.1]")
		f.wait(10*time.Second, all...)
		report("10.0.0.2", false)
		wantChecked("[10.0.0.2]")
		for _, length := range []time.Duration{time.Minute, 2 * time.Minute} {
			f.wait(length-time.Second, all...)
			wantChecked("[10.0.0.2]")
			f.wait(7*time.Second, all...)
			wantChecked("[]")
			report("10.0.0.2", false)
		}
		f.cancel("orders", "b")
		f.register(all[1])
		f.wait(7*time.Second, all...)
		wantChecked("[]")
	})
}

func TestWhichReportsPutAnInstanceInDoubt(t *testing.T) {
	const alone = "{subsets: {stable: {version: v1}}, routes: [{to: stable}]}"
	for name, c := range map[string]struct {
		policy      string
		call        catalog.Evidence
		want, later string
	}{
		"failed connections have no cap":   {"{}", catalog.Evidence{Cluster: "orders", Suspicion: snapshot.Unreachable}, "[10.0.0.1 10.0.0.2]", "[10.0.0.1 10.0.0.2]"},
		"a gRPC server may fail the check": {"{}", catalog.Evidence{Cluster: "orders", Suspicion: snapshot.Unreachable, GRPC: true}, "[10.0.0.1 10.0.0.2]", "[]"},
		"ejection is switched off":         {"{outliers: {connect-failures: 0}}", catalog.Evidence{Cluster: "orders", Suspicion: snapshot.Unreachable}, "[]", "[]"},
		"a late call moves no session":     {"{sticky: {cookie: s}}", catalog.Evidence{Cluster: "orders", Suspicion: snapshot.Unanswering}, "[]", "[]"},
		"a late call empties no subset":    {alone, catalog.Evidence{Cluster: "orders/stable", Suspicion: snapshot.Unanswering}, "[]", "[]"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				f := newFixture(t, "services: {orders: "+c.policy+"}").run()
				all := []*registry.Instance{instance("orders", "a", "10.0.0.1", "version", "v1"), instance("orders", "b", "10.0.0.2")}
				f.register(all...)
				p := f.open(sidecarNode)
				for _, each := range all {
					c.call.Endpoint = netip.MustParseAddrPort(each.IPAddr + ":80")
					f.Suspect(c.call)
				}
				wantChecks(t, p.assignment("orders"), c.want)
				f.wait(20*time.Second, all...)
				wantChecks(t, p.assignment("orders"), c.later)
			})
		})
	}
}

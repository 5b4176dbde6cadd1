package catalog_test

import (
	"fmt"
	"net/netip"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

func TestReportsDoubtAtMostHalfOfAServiceAndOnlyForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "").run()
		all := []*registry.Instance{instance("orders", "a", "10.0.0.1"), instance("orders", "b", "10.0.0.2"), instance("orders", "c", "10.0.0.3")}
		f.register(all...)
		p := f.open(sidecarNode)
		report := func(ip string, grpc bool) { f.ReportUnanswered("orders", netip.MustParseAddrPort(ip+":80"), grpc) }
		wantChecked := func(want string) {
			t.Helper()
			var checked []string
			for _, e := range p.assignment("orders").Endpoints[0].LbEndpoints {
				if !e.GetEndpoint().GetHealthCheckConfig().GetDisableActiveHealthCheck() {
					checked = append(checked, e.GetEndpoint().GetAddress().GetSocketAddress().GetAddress())
				}
			}
			if got := fmt.Sprint(checked); got != want {
				t.Fatalf("%s are checked, want %s", got, want)
			}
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

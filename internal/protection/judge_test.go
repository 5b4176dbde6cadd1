package protection

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

func TestAnAllowedAppThatCallsForOtherMachinesIsAGap(t *testing.T) {
	at := netip.MustParseAddrPort("127.0.0.2:17080")
	service := catalog.Guarded{
		Name: "payments", Policy: &policy.Service{Access: policy.Access{Allow: policy.AllowList{{App: "checkout"}}}},
		Instances: []catalog.GuardedInstance{{Key: workload.Key{App: "PAYMENTS", ID: "1"}, IP: at.Addr(), Inbound: at.Port()}},
	}
	for lender, want := range map[string]string{"checkout": "other machines can call as checkout", "batch": "Its rules are enforced"} {
		connected := &proxies{rules: map[string]tally{sidecarKey("payments", at): {With: 1}}, lenders: map[string]bool{lender: true}}
		if got := judge(service, connected, func(catalog.GuardedInstance) exposure { return closed }); !strings.Contains(got.Verdict, want) {
			t.Errorf("%s listens beyond loopback: %s", lender, got.Verdict)
		}
	}
}

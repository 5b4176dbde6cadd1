package cluster

import (
	"encoding/json"
	"net/netip"
	"strings"
	"testing"
	"time"
)

func TestAcksFromSeveralNodesSayWhatStandsInTheWay(t *testing.T) {
	const grace = 10 * time.Second
	for name, c := range map[string]struct {
		proxy   Proxy
		applied bool
		reason  string
	}{
		"applied, though behind with something else": {Proxy{State: Behind}, true, ""},
		"behind":          {Proxy{State: Behind}, false, "not yet accepted by 1 of 2 proxies"},
		"rejecting":       {Proxy{ID: "web-1", State: Rejecting, Rejection: "no such file"}, false, "web-1 (, on ) rejected the update: no such file"},
		"just cut off":    {Proxy{State: Disconnected, Away: 9}, false, "not yet accepted by 1 of 2 proxies"},
		"gone for longer": {Proxy{State: Disconnected, Away: 10}, false, ""},
	} {
		var here, there, received Acks
		here.Count(Proxy{State: InSync}, true, grace)
		there.Count(c.proxy, c.applied, grace)
		sent, _ := json.Marshal(there)
		if err := json.Unmarshal(sent, &received); err != nil {
			t.Fatal(err)
		}
		if here.Add(received); here.Done() != (c.reason == "") || !strings.Contains(here.Reason(), c.reason) {
			t.Errorf("%s: done is %v, because %q", name, here.Done(), here.Reason())
		}
	}
}

func TestFullCallersAlwaysHoldTheLatest(t *testing.T) {
	callers := NewCallers(3)
	for n := range byte(20) {
		latest := netip.AddrFrom4([4]byte{127, 0, 0, n})
		callers.Learn([]Caller{{Address: latest}}, time.Now())
		if list := callers.List(time.Hour); len(list) != min(int(n)+1, 3) || list[len(list)-1].Address != latest {
			t.Fatalf("after %v the list is %v", latest, list)
		}
	}
}

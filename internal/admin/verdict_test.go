package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/registry"
)

func keyOfInstance(n, services int) registry.Key {
	return registry.NewKey(fmt.Sprint("service-", n%services), fmt.Sprintf("host-%d:service-%d:8080", n, n%services))
}

func TestPagesByHealthListEachServiceOnceAndTheWorstFirst(t *testing.T) {
	api, client := serve(t, Options{})
	api.AddHealth(func(context.Context) HealthCheck {
		return func(service string) (Health, string) {
			return map[string]Health{"service-7": Failing, "service-8": Degraded}[service], "its calls fail"
		}
	})
	for n := range 120 {
		register(t, api, n, 120)
	}
	must(t, api.opts.Registry.Cancel(t.Context(), keyOfInstance(8, 120), registry.Origin{}))
	var names []string
	for query, more := (url.Values{"limit": {"2"}, "order": {"health"}}), true; more; {
		page, err := jsonapi.Get[Services](t.Context(), client, "services", query)
		must(t, err)
		for _, service := range page.Services {
			names = append(names, service.Name)
		}
		query["after"], more = []string{page.Next}, page.Next != ""
	}
	if !slices.Equal(names[:3], []string{"service-99", "service-8", "service-7"}) || len(names) != 120 || len(slices.Compact(slices.Sorted(slices.Values(names)))) != 120 {
		t.Errorf("got %v", names)
	}
	if got, want := api.Status().Verdicts.Services, (Verdict{Bad, "2 with no endpoint, 1 failing"}); got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestPagesOfASearchStartWithExactMatches(t *testing.T) {
	api, client := serve(t, Options{})
	for n := range 256 {
		register(t, api, n, 7)
	}
	for _, limit := range []string{"1", "2", "50"} {
		var addresses []string
		for query, more := (url.Values{"limit": {limit}, "search": {"127.1.0.1"}}), true; more; {
			page, err := jsonapi.Get[Instances](t.Context(), client, "instances", query)
			must(t, err)
			for _, instance := range page.Instances {
				addresses = append(addresses, instance.Address)
			}
			query["after"], more = []string{page.Next}, page.Next != ""
		}
		if addresses[0] != "127.1.0.1:8080" || len(addresses) != 111 || len(slices.Compact(slices.Sorted(slices.Values(addresses)))) != 111 {
			t.Errorf("pages of %s gave %v", limit, addresses)
		}
	}
}

func TestAChangeWhoseConditionHasFailedIsNotMade(t *testing.T) {
	api, client := serve(t, Options{})
	register(t, api, 0, 1)
	key := keyOfInstance(0, 1)
	for _, route := range []string{"drain", "evict"} {
		for name, value := range map[string]string{"keepLast": "true", "before": time.Now().Format(time.RFC3339Nano)} {
			query := KeyQuery(key)
			query.Set(name, value)
			if _, err := jsonapi.Call[Change](t.Context(), client, http.MethodPost, route, query); statusOf(err) != http.StatusConflict {
				t.Errorf("%s with %s: %v", route, name, err)
			}
		}
	}
	if entry := api.opts.Registry.Get(key); entry == nil || entry.Status != registry.Up {
		t.Errorf("it is now %+v", entry)
	}
}

func TestProxiesAreGreenOnlyWhenAllAreAccountedFor(t *testing.T) {
	well := cluster.Summary{Name: "a", Version: "1", Proxies: cluster.Tally{InSync: 2}}
	lost, restarted := well, well
	lost.Disconnected, restarted.Restarted = 1, true
	for _, c := range []struct {
		other cluster.Member
		left  []cluster.Departure
		want  Verdict
	}{
		{cluster.Member{Summary: well}, nil, Verdict{Good, "all in sync"}},
		{cluster.Member{Foreign: true}, nil, Verdict{Good, "all in sync"}},
		{cluster.Member{Summary: lost}, nil, Verdict{Caution, "1 disconnected"}},
		{cluster.Member{}, nil, Verdict{Caution, "unknown on 1 node"}},
		{cluster.Member{Summary: restarted}, nil, Verdict{Neutral, "some may be missing since a started"}},
		{cluster.Member{Summary: well}, []cluster.Departure{{Node: "c"}}, Verdict{Neutral, "some may be missing since c left"}},
	} {
		if _, got := judgeFleet(well, []cluster.Member{c.other}, c.left); got != c.want {
			t.Errorf("got %v, want %v", got, c.want)
		}
	}
}

func TestTheWarningOfHeldLeasesSaysUntilWhenAndGoesWithThem(t *testing.T) {
	now := time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	holding := Preservation{On: true, Fallen: 30, Silent: 30, Held: 20, Holds: []Holds{{Explanation: "why", Leases: 20, Until: now.Add(15 * time.Minute)}}}
	lines := holding.warning(now).Lines
	if len(lines) != 2 || lines[0] != "20 leases until Jan 4 12:15 UTC, which is in 15m0s: why" || !strings.Contains(lines[1], "10 silent leases") {
		t.Errorf("got %q", lines)
	}
	if lines := (Preservation{On: true, Fallen: 30}).warning(now).Lines; len(lines) > 0 {
		t.Errorf("with the leases gone: %q", lines)
	}
}

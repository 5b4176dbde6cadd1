package traffic_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

func TestWhoBecomesSuspect(t *testing.T) {
	type reports = map[string][]snapshot.Sample
	join := slices.Concat[[]snapshot.Sample]
	waiting := func(stat string) []snapshot.Sample { return []snapshot.Sample{sample(stat, 1, 0, "", 5)} }
	const slow = 400 * time.Millisecond
	for name, c := range map[string]struct {
		policy  string
		rounds  int
		reports reports
		want    string
	}{
		"one fails":                   {reports: reports{"a": join(failed(1, 5), ok(2, 3, 4))}, want: "1 failing"},
		"retries hide that it fails":  {reports: reports{"a": join(retried(1, 5), ok(2, 3, 4))}, want: "1 failing"},
		"too few failures":            {reports: reports{"a": join(failed(1, 4), ok(2, 3, 4))}},
		"rare failures add up":        {rounds: 5, reports: reports{"a": join(failed(1, 1), ok(2))}, want: "1 failing"},
		"one word against another":    {rounds: 4, reports: reports{"a": join(failed(1, 500), ok(2, 3)), "b": ok(1, 2, 3)}},
		"two words against one":       {reports: reports{"a": failed(1, 5), "b": failed(1, 5), "c": ok(1, 2, 3)}, want: "1 failing"},
		"a path fails everywhere":     {reports: reports{"a": join(failed(1, 9), failed(2, 8), failed(3, 8), ok(2, 3))}},
		"no sibling has been called":  {reports: reports{"a": failed(1, 50)}},
		"at most half, the worst":     {reports: reports{"a": join(failed(1, 5), failed(2, 7), failed(3, 6), ok(4))}, want: "2 failing, 3 failing"},
		"a lower cap":                 {policy: "outliers: {max-percent: 20}", reports: reports{"a": join(failed(1, 5), ok(2))}},
		"ejection is switched off":    {policy: "outliers: {server-errors: 0}", reports: reports{"a": join(failed(1, 5), ok(2))}},
		"a subset keeps its share":    {policy: "subsets: {canary: {version: v2}}", reports: reports{"a": join(failed(1, 50), ok(2, 3, 4))}},
		"refusals are left to checks": {reports: reports{"a": append(ok(2), sample(snapshot.UnansweredStat, 1, 0, "UF", 50))}},
		"one hangs":                   {reports: reports{"a": join(waiting(snapshot.WaitingStat), ok(2))}, want: "1 hung"},
		"a gRPC stream may be silent": {reports: reports{"a": join(waiting(snapshot.WaitingGRPCStat), ok(2))}},
		"a long poll among answers":   {reports: reports{"a": join(waiting(snapshot.WaitingStat), ok(1, 2))}},
		"one is far slower":           {rounds: 3, reports: reports{"a": join(answered(1, 4, slow), ok(2, 3))}, want: "1 slow"},
		"a pause is not slowness":     {rounds: 2, reports: reports{"a": join(answered(1, 40, slow), ok(2, 3))}},
		"all are slow":                {rounds: 4, reports: reports{"a": join(answered(1, 20, 2*slow), answered(2, 20, slow), answered(3, 20, slow))}},
		"it is only far from one":     {rounds: 4, reports: reports{"a": join(answered(1, 20, slow), ok(2, 3)), "b": ok(1)}},
		"two callers are slow everywhere": {rounds: 4, reports: reports{
			"a": join(answered(1, 1, slow), answered(2, 1, slow)), "b": join(answered(1, 1, slow), answered(3, 1, slow)), "c": answered(1, 99, 0), "d": join(answered(2, 99, 0), answered(3, 99, 0)),
		}},
		"two callers fail everywhere":    {rounds: 3, reports: reports{"a": join(failed(1, 1), failed(2, 1)), "b": join(failed(1, 1), failed(3, 1)), "c": ok(1, 2, 3, 4)}},
		"a caller fails on all it calls": {reports: reports{"a": join(failed(1, 9), failed(2, 9)), "b": ok(3, 4)}},
		"round robin keeps its shares":   {policy: "balancing: round-robin", rounds: 4, reports: reports{"a": join(answered(1, 20, slow), ok(2, 3))}},
	} {
		for _, size := range []int{1, 3} {
			t.Run(fmt.Sprintf("%s, on %d nodes", name, size), func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					f := newFleet(t, size, c.policy, "v2", "v1", "v1", "v1")
					rounds(max(c.rounds, 1), func() {
						for proxy, samples := range c.reports {
							f.report(proxy, samples)
						}
					})
					f.wantSuspects(c.want)
				})
			})
		}
	}
}

func TestASuspectComesBackByItselfAndStaysAwayLongerNextTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 2, "", "v1", "v1", "v1")
		for _, length := range []time.Duration{30 * time.Second, time.Minute} {
			f.report("a", failed(1, 5), ok(2, 3))
			pass(length - time.Second)
			f.wantSuspects("1 failing")
			pass(10 * time.Second)
			f.wantSuspects("")
		}
	})
}

func TestAnAvoidedInstanceIsTakenBackWhenItsSiblingsGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 1, "", "v1", "v1")
		rounds(1, func() { f.report("a", failed(1, 5), ok(2)) })
		f.wantSuspects("1 failing")
		if health, reason := f.nodes[0].Trouble("orders"); health != traffic.Degraded {
			t.Errorf("the service is %q: %s", health, reason)
		}
		f.cancel(2)
		pass(6 * time.Second)
		f.wantSuspects("")
	})
}

func TestOneUnansweredCallReachesEveryNodeAndOnlyLaterTimeoutsMakeItWorse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 3, "", "v1", "v1", "v1")
		f.nodes[1].Suspect(catalog.Evidence{Cluster: "orders", Endpoint: addr(1), Suspicion: snapshot.Unanswering})
		timeouts := func() { f.report("a", ok(2, 3), []snapshot.Sample{sample(snapshot.UnansweredStat, 1, 0, "UT", 6)}) }
		rounds(2, timeouts)
		f.wantSuspects("1 hung")
		pass(snapshot.ReportInterval)
		rounds(1, timeouts)
		f.wantSuspects("1 failing")
	})
}

func TestAServiceIsNotOKWhileAVersionFails(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 2, "subsets: {canary: {version: v2}}", "v2", "v1")
		rounds(1, func() { f.report("a", failed(1, 6), answered(2, 5000, time.Millisecond)) })
		if row := f.rows(traffic.ByService)[0]; row.Health != traffic.Degraded || !strings.HasPrefix(row.Trouble, "version v2: ") {
			t.Errorf("its row is %q: %s", row.Health, row.Trouble)
		}
	})
}

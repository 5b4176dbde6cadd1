package traffic_test

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

func TestRatesAreTrueForOneProxyAndForMany(t *testing.T) {
	for _, c := range []struct{ nodes, proxies int }{{1, 1}, {3, 1}, {1, 50}, {3, 50}} {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(t, c.nodes, "", "v1")
			for round := range 20 {
				for proxy := range c.proxies {
					f.report(fmt.Sprint(proxy), answered(1, 50, 200*time.Millisecond))
					pass(snapshot.ReportInterval / time.Duration(c.proxies))
				}
				row, want := f.rows(traffic.ByInstance)[0], 10*float64(c.proxies)
				if math.Abs(row.Rate/want-1) > 0.05 || math.Abs(row.InProgress/(want/5)-1) > 0.05 {
					t.Fatalf("%+v, round %d: %.1f a second and %.1f in progress, want %.0f and %.0f", c, round, row.Rate, row.InProgress, want, want/5)
				}
			}
			if pass(time.Minute); len(f.rows(traffic.ByService)) > 0 {
				t.Error("calls from over a minute ago are shown")
			}
		})
	}
}

func TestAFailingVersionShowsThoughRetriesHideItAndItHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 1, "", "v2", "v1")
		f.report("a", retried(1, 30), ok(2))
		f.cancel(1)
		f.report("a", retried(1, 39))
		pass(3 * time.Second)
		if row := f.rows(traffic.ByCaller)[0]; row.Errors != 0 || row.Trouble != "retries hid 69 failed attempts: the application's own 5xx" {
			t.Errorf("callers saw %+v", row)
		}
		if health, reason := f.nodes[0].Trouble("orders"); health != traffic.Degraded || !strings.HasPrefix(reason, "version v2: 69 of 69 attempts failed") {
			t.Errorf("the service is %q: %s", health, reason)
		}
		pass(time.Minute)
		if health, reason := f.nodes[0].Trouble("orders"); health != "" {
			t.Errorf("a minute later it is %q: %s", health, reason)
		}
	})
}

func TestTotalsCountNoCallTwiceWhenNodesRestartOrFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 2, "", "v1")
		var last traffic.Totals
		wantGrowth := func(want uint64, missing int) {
			t.Helper()
			now, err := f.nodes[0].Totals(t.Context(), "orders")
			if got := now.Since(last).ByVersion["v1"].Succeeded; err != nil || got != want || len(now.Unanswered) != missing {
				t.Fatalf("%d more calls and %v, %v; want %d", got, now.Unanswered, err, want)
			}
			last = now
		}
		both := func() { f.report("a", ok(1)); f.report("a", ok(1)) }
		wantGrowth(0, 0)
		both()
		wantGrowth(40, 0)
		f.nodes[1].down.Store(true)
		wantGrowth(0, 1)
		f.nodes[1].down.Store(false)
		wantGrowth(0, 0)
		f.start(1)
		wantGrowth(0, 0)
		both()
		wantGrowth(40, 0)
	})
}

func TestCallersAreRememberedFor30DaysByEveryNode(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 2, "", "v1")
		wantCallers := func(want string) {
			t.Helper()
			list, err := f.nodes[0].Callers(t.Context(), "ORDERS")
			var names []string
			for _, caller := range list.Callers {
				names = append(names, caller.Name)
			}
			if got := strings.Join(names, " "); err != nil || got != want {
				t.Fatalf("the callers are %q, %v; want %q", got, err, want)
			}
		}
		pass(time.Minute)
		f.nodes[1].Record(traffic.Sender{Caller: "checkout"}, ok(1))
		pass(3 * time.Second)
		f.nodes[1].down.Store(true)
		wantCallers("checkout")

		f.nodes[1].down.Store(false)
		f.start(0)
		pass(3 * time.Second)
		history := f.nodes[0].History()
		f.nodes[1].down.Store(true)
		f.start(0)
		wantCallers("")
		if err := f.nodes[0].RecallHistory(history); err != nil {
			t.Fatal(err)
		}
		if err := f.nodes[0].RecallHistory([]byte(`{"format": 2, "calls": {}}`)); !errors.Is(err, saved.ErrNewerFormat) {
			t.Errorf("a newer format gives %v", err)
		}
		// Nothing needs to run for the month to pass.
		for _, n := range f.nodes {
			n.stop()
		}
		f.stopCatalogs()
		pass(traffic.Retention - time.Hour)
		f.nodes[0].Record(traffic.Sender{Caller: "billing"}, ok(1))
		wantCallers("billing checkout")
		pass(time.Hour)
		wantCallers("billing")
	})
}

func TestMadeUpReportsAreBoundedAndShutNobodyOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(t, 1, "", "v1")
		n, one := f.nodes[0], answered(1, 1, time.Millisecond)
		n.Record(traffic.Sender{Caller: strings.Repeat("\xff", 9000)}, append(answered(1, 1<<40, time.Second), one[0],
			snapshot.Sample{Name: snapshot.AttemptStat, Count: 1, Fields: "|unknown|10.0.0.1:80|200|||"},
			snapshot.Sample{Name: snapshot.AttemptStat, Count: 1, Fields: "\x00"}))
		scrape := httptest.NewRecorder()
		n.Handler().ServeHTTP(scrape, httptest.NewRequest(http.MethodGet, "/", nil))
		if text := scrape.Body.String(); !strings.Contains(text, "ignored_samples_total 3") || !strings.Contains(text, `calls_total{caller="?",outcome="ok",service="orders",version="v1"} 1`) {
			t.Errorf("the scrape is %s", text)
		}
		if problems, err := promlint.New(scrape.Body).Lint(); err != nil || len(problems) > 0 {
			t.Errorf("the linter says %v, %v", problems, err)
		}

		const names = 46_000
		for i := range names {
			n.Record(traffic.Sender{Credential: "liar", Caller: fmt.Sprint("app", i)}, one)
		}
		n.Record(traffic.Sender{Credential: "honest", Caller: "checkout"}, one)
		calls := func(caller string) (sum uint64) {
			table, _ := n.Table(t.Context(), traffic.Query{Caller: caller})
			for _, row := range table.Rows {
				sum += row.Calls()
			}
			return sum
		}
		if all, other, honest := calls(""), calls(traffic.Other), calls("checkout"); all != names+2 || other < 1000 || honest != 1 {
			t.Errorf("%d calls in all, %d by others and %d by checkout", all, other, honest)
		}
	})
}

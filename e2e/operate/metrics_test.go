package operate

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func series(scrape string) []string {
	return regexp.MustCompile(`(?m)^rollcall_\S+`).FindAllString(scrape, -1)
}

func TestMetricsCountWhatHappensInAFixedSetOfSeries(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	empty := server.Get("/metrics").Body
	if problems, err := promlint.New(strings.NewReader(empty)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("the linter says %v, %v", problems, err)
	}

	o := StartOrders(t, server)
	o.StartProxy(t, harness.EnvoyOptions{}, server.XDSAddr)
	o.LeaseA.Renew()
	harness.Expect(t, CLI(t, server, "drain", "a", "--wait"), 0)
	harness.Must(t, server.Eureka().Do("GET", "apps", "").OK())
	busy := server.Get("/metrics").Body
	harness.Must(t, harness.Contains(busy,
		"rollcall_ready 1", "rollcall_store_healthy 1", "rollcall_services 1", "rollcall_endpoints 1", "rollcall_eureka_fetches_total 1",
		`rollcall_instances{status="UP"} 1`, `rollcall_instances{status="OUT_OF_SERVICE"} 1`, `rollcall_events_total{kind="registered"} 2`,
		`rollcall_xds_proxies{state="in-sync"} 1`, `rollcall_xds_acknowledgement_seconds_count{type="EDS"} 1`))
	if strings.Contains(busy, "rollcall_heartbeats_total 0") {
		t.Error("no heartbeat was counted")
	}
	if !slices.Equal(series(empty), series(busy)) {
		t.Errorf("the series went from %v to %v", series(empty), series(busy))
	}
	o.LeaseA.Cancel()
	harness.Expect(t, CLI(t, server, "evict", "b"), 0)
	harness.Must(t, harness.Contains(server.Get("/metrics").Body, "rollcall_services_without_instances 1"))
	if reply := server.Get("/debug/pprof/"); reply.Status != http.StatusNotFound {
		t.Errorf("profiles without --pprof: %d", reply.Status)
	}
}

func TestEveryMetricThatTheDocsNameIsServed(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	StartOrders(t, server)
	mirror := startMirror(t, server)
	scrape := server.Get("/metrics").Body + mirror.Get("/metrics").Body
	selector := regexp.MustCompile(`\b((?:rollcall|go|process)_[a-z_]+)(?:\{([^}]*)\})?`)
	label := regexp.MustCompile(`\w+="[^"$]+"`)
	for _, file := range []string{"deploy/monitoring/alerts.yaml", "deploy/monitoring/grafana.json", "docs/operations.md"} {
		text := strings.ReplaceAll(harness.ReadFile(t, harness.Root(t, file)), `\"`, `"`)
		named := selector.FindAllStringSubmatch(text, -1)
		if len(named) < 10 {
			t.Errorf("%s names only %v", file, named)
		}
		for _, match := range named {
			if strings.HasPrefix(match[1], "rollcall_traffic_") {
				continue // e2e/traffic has the calls that these need
			}
			for _, wanted := range append(label.FindAllString(match[2], -1), "") {
				if !regexp.MustCompile(`(?m)^(# TYPE )?` + match[1] + `\b.*` + regexp.QuoteMeta(wanted)).MatchString(scrape) {
					t.Errorf("%s names %s, which no node serves", file, match[0])
				}
			}
		}
	}
	manual := harness.ReadFile(t, harness.Root(t, "docs", "operations.md"))
	for _, served := range regexp.MustCompile(`# TYPE (rollcall_\w+)`).FindAllStringSubmatch(scrape, -1) {
		if !strings.Contains(manual, "`"+served[1]+"`") {
			t.Errorf("operations.md leaves out %s", served[1])
		}
	}
}

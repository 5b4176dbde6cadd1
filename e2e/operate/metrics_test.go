package operate_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "promtool", args...)
	command.Stdin = strings.NewReader(stdin)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("promtool %s (from apt-get install prometheus): %v\n%s", strings.Join(args, " "), err, output)
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "rules", harness.Root(t, "deploy", "monitoring", "alerts.yaml"))
	promtool(t, "", "test", "rules", "testdata/alerts_test.yaml")
}

func TestGrafanaQueriesParse(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	harness.Must(t, json.Unmarshal([]byte(harness.ReadFile(t, harness.Root(t, "deploy", "monitoring", "grafana.json"))), &dashboard))
	rules := "groups:\n- name: panels\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: panel_%d_%d, expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	harness.Must(t, harness.Contains(rules, "rollcall_heartbeats_total"))
	promtool(t, "", "check", "rules", harness.WriteFile(t, "panels.yaml", rules))
}

func series(scrape string) []string {
	return regexp.MustCompile(`(?m)^rollcall_\S+`).FindAllString(scrape, -1)
}

func TestMetricsCountWhatHappensInAFixedSetOfSeries(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	empty := server.Get("/metrics").Body
	promtool(t, empty, "check", "metrics")

	o := startOrders(t, server)
	o.startProxy(t, harness.EnvoyOptions{}, server.XDSAddr)
	o.leaseA.Renew()
	harness.Expect(t, cli(t, server, "drain", "a", "--wait"), 0)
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
	if reply := server.Get("/debug/pprof/"); reply.Status != http.StatusNotFound {
		t.Errorf("profiles without --pprof: %d", reply.Status)
	}
}

func TestEveryMetricThatTheDocsNameIsServed(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	startOrders(t, server)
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

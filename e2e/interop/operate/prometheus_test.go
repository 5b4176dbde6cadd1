//go:build interop

package operate_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func promtool(t *testing.T, args ...string) {
	t.Helper()
	command := exec.CommandContext(t.Context(), "promtool", args...)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("promtool %s (from apt-get install prometheus): %v\n%s", strings.Join(args, " "), err, output)
	}
}

func TestAlertsFireWhenTheyShould(t *testing.T) {
	t.Parallel()
	promtool(t, "check", "rules", harness.Root(t, "deploy", "monitoring", "alerts.yaml"))
	promtool(t, "test", "rules", "testdata/alerts_test.yaml")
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
	promtool(t, "check", "rules", harness.WriteFile(t, "panels.yaml", rules))
}

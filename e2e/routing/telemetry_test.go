package routing

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestAccessLogSaysWhoAnsweredAndWhyNobodyDid(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.log")
	m := startMesh(t, fmt.Sprintf("telemetry: {access-log: {path: %q}}\nsidecars: {terse: {access-log: {requests: failed}}}", path))
	m.add("orders", "orders-1", nil)
	m.register(harness.NewBackend(t, "dead-1"), harness.Instance{App: "dead"})
	start := func(name string) *harness.Envoy {
		envoy := m.loggingProxy("--name", name)
		wantStatus(t, envoy.Request("orders", "/a?token=secret"), http.StatusOK)
		wantStatus(t, envoy.Request("dead", "/b"), http.StatusServiceUnavailable)
		return envoy
	}
	type line struct {
		Path, Instance, Error string
		Status                int
	}
	answered := line{Path: "/a", Instance: "orders-1", Error: "-", Status: 200}
	failed := line{Path: "/b", Instance: "dead-1", Error: "UpstreamRetryLimitExceeded,UpstreamConnectionFailure", Status: 503}
	holds := func(log string, want ...line) error {
		var got []line
		for text := range strings.Lines(log) {
			if l := (line{}); json.Unmarshal([]byte(text), &l) == nil {
				got = append(got, l)
			}
		}
		return equal("log", fmt.Sprint(got), fmt.Sprint(want))
	}

	start("any")
	terse := start("terse")
	harness.Eventually(t, func() error { return holds(terse.Log(), failed) })
	harness.Eventually(t, func() error { return holds(harness.ReadFile(t, path), answered, failed) })
}

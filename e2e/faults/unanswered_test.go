package faults

import (
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestACallerWithOneRequestAtATimeEscapesAFrozenInstanceThatStillRenews(t *testing.T) {
	t.Parallel()
	onEachPath(t, aCallerWithOneRequestAtATimeEscapesAFrozenInstanceThatStillRenews)
}

func aCallerWithOneRequestAtATimeEscapesAFrozenInstanceThatStillRenews(t *testing.T, p path) {
	m := p.startMesh(t, "services: {timed: {timeouts: {request: 1s}}}")
	escapes := func(service string, patience time.Duration) func(*testing.T) {
		return func(t *testing.T) {
			m.add(t, service, nil, nil, "a", "b")
			stopped := harness.NewBackend(t, "stopped")
			process := stopped.Spawn()
			m.list(t, service, nil, stopped)
			request := m.envoy.Request(service, "/").GivingUpAfter(patience)
			awaitAnswers(t, request, 3)

			process.Freeze()
			if failed := request.Repeat(600).Failed(); len(failed) == 0 || len(failed) >= 12 {
				t.Errorf("%d of 600 calls failed, want some and under 2%%", len(failed))
			}
			if text := harness.Succeed(t, "explain", stopped.Addr, "--server", m.server.URL); !strings.Contains(text, "a call that it did not answer") {
				t.Errorf("explain does not say why it is suspect:\n%s", text)
			}
			process.Resume()
			awaitAnswers(t, request, 3)
		}
	}
	together(t, map[string]func(*testing.T){
		"the caller gives up": escapes("orders.eu", 2*time.Second),
		"the proxy times out": escapes("timed", harness.Patience),
	})
}

func TestAProxyThatCallsRollcallsClusterSomethingElseStillServes(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	renamed := strings.ReplaceAll(harness.ReadFile(t, harness.Root(t, "envoy-configs", "sidecar.yaml")), "name: Rollcall", "name: Mine")
	options := harness.EnvoyOptions{XDS: []string{server.XDSAddr}, Bootstrap: renamed}
	m := mesh{server: server, envoy: harness.StartEnvoy(t, options)}
	m.add(t, "orders", nil, nil, "a", "b")
	m.envoy.WaitRoute("orders")
	if m.envoy.Request("orders", "/?delay=1m").GivingUpAfter(time.Second).Send().Err == nil {
		t.Error("a slow call was answered")
	}
	harness.Must(t, m.envoy.Request("orders", "/").Repeat(20).OK())
}

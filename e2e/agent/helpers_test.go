// Package agent tests `rollcall agent`.
package agent

import (
	"slices"
	"strconv"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// agentFor returns a quick agent for a service named orders at addr. Its lease
// outlasts every wait, so an instance that goes was deregistered.
func agentFor(t *testing.T, eurekaURL, addr string, args ...string) harness.Command {
	t.Helper()
	_, port := harness.SplitAddr(t, addr)
	return harness.Command{Name: "agent for " + addr, Path: harness.Binary(t), Args: slices.Concat([]string{
		"agent", "--server", eurekaURL, "--app", "orders", "--port", strconv.Itoa(port), "--id", addr,
		"--heartbeat", "1s", "--lease", "5m", "--health-interval", "50ms", "--drain", "0s",
	}, args)}
}

// running has an agent run a service.
func running(agent, service harness.Command) harness.Command {
	agent.Args = slices.Concat(agent.Args, []string{"--", "env"}, service.Env, []string{service.Path}, service.Args)
	return agent
}

func startMesh(t *testing.T) (*harness.Server, *harness.Envoy) {
	t.Helper()
	server := harness.StartServer(t)
	return server, harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}})
}

func waitStatus(t *testing.T, server *harness.Server, id, status string) {
	t.Helper()
	harness.Eventually(t, func() error { return server.Eureka().HasStatus(id, status) })
}

func expectCode(t *testing.T, got, want int) {
	t.Helper()
	if got != want {
		t.Errorf("exit code %d, want %d", got, want)
	}
}

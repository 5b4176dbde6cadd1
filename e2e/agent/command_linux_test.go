package agent

import (
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestCommandDoesNotOutliveAKilledAgent(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, "backend")
	agent := harness.Start(t, running(agentFor(t, "http://"+harness.FreeAddr(t), backend.Addr), backend.Command()))
	harness.Eventually(t, func() error { return harness.Listening(backend.Addr) })
	agent.Kill()
	harness.Eventually(t, stopped(backend))
}

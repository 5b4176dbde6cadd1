package agent

import (
	"errors"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// These backends drop their requests on SIGTERM, so only the drain protects them.
func TestRollingRestartFailsNoRequest(t *testing.T) {
	t.Parallel()
	server, envoy := startMesh(t)
	a, b := harness.NewBackend(t, "a"), harness.NewBackend(t, "b")
	agents := map[*harness.Backend]*harness.Process{}
	for _, backend := range []*harness.Backend{a, b} {
		agent := agentFor(t, server.EurekaURL(), backend.Addr, "--drain", "2s")
		agents[backend] = harness.Start(t, running(agent, backend.Command()))
	}
	envoy.WaitHosts("orders", a.Addr, b.Addr)
	envoy.WaitRoute("orders")
	load := harness.StartLoad(t, envoy.Request("orders", "/?delay=100ms"))

	for backend, signal := range map[*harness.Backend]syscall.Signal{a: syscall.SIGTERM, b: syscall.SIGINT} {
		if answered := load.Next(30).ByBackend(); len(answered) != 2 {
			t.Fatalf("requests went to %v", answered)
		}
		// To the whole group, as a terminal sends Ctrl-C.
		harness.Must(t, syscall.Kill(-agents[backend].PID(), signal))
		expectCode(t, agents[backend].Wait(), 0)
		harness.Must(t, server.Eureka().HasStatus(backend.Addr, harness.Absent))
		harness.Must(t, stopped(backend)())

		agents[backend].Start()
		envoy.WaitHosts("orders", a.Addr, b.Addr)
	}
	harness.Must(t, load.Stop().OK())
}

func stopped(backend *harness.Backend) func() error {
	return func() error {
		if harness.Listening(backend.Addr) == nil {
			return errors.New("the service is still running")
		}
		return nil
	}
}

// script runs a backend from a shell script, in which it is "$@".
func script(text string, backend *harness.Backend) harness.Command {
	command := backend.Command()
	command.Path, command.Args = "sh", append([]string{"-c", text, "sh", command.Path}, command.Args...)
	return command
}

func TestEndingTheCommand(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	const stubborn = `trap 'echo got TERM' TERM; "$@" & sleep 120 & wait; sleep 120` // ends even if the test dies
	start := func(t *testing.T, text string, args ...string) (*harness.Process, *harness.Backend) {
		backend := harness.NewBackend(t, "backend")
		agent := harness.Start(t, running(agentFor(t, server.EurekaURL(), backend.Addr, args...), script(text, backend)))
		waitStatus(t, server, backend.Addr, "UP")
		return agent, backend
	}
	expectEnd := func(t *testing.T, agent *harness.Process, backend *harness.Backend, code int) {
		t.Helper()
		expectCode(t, agent.Wait(), code)
		harness.Must(t, server.Eureka().HasStatus(backend.Addr, harness.Absent))
		harness.Eventually(t, stopped(backend))
	}

	t.Run("its own exit code is passed on, with no drain", func(t *testing.T) {
		agent, backend := start(t, `trap 'exit 7' HUP; "$@" & wait`, "--drain", "1h")
		agent.Signal(syscall.SIGHUP)
		expectEnd(t, agent, backend, 7)
	})
	t.Run("a script's children finish their shutdown", func(t *testing.T) {
		agent, backend := start(t, `(trap 'sleep 0.3; echo flushed; exit' TERM; "$@" & wait) & wait`)
		agent.Signal(syscall.SIGTERM)
		expectEnd(t, agent, backend, 0)
		if !strings.Contains(agent.Log(), "flushed") {
			t.Error("the agent did not wait for the script's child")
		}
	})
	t.Run("one that ignores SIGTERM is killed", func(t *testing.T) {
		agent, backend := start(t, stubborn, "--stop-timeout", "200ms")
		agent.Signal(syscall.SIGTERM)
		expectEnd(t, agent, backend, 128+int(syscall.SIGKILL))
	})
	t.Run("further signals cut the waits short", func(t *testing.T) {
		agent, backend := start(t, stubborn, "--drain", "1h", "--stop-timeout", "1h")
		agent.Signal(syscall.SIGINT)
		agent.WaitLog("draining")
		agent.Signal(syscall.SIGINT)
		agent.WaitLog("got TERM")
		agent.Signal(syscall.SIGINT)
		expectEnd(t, agent, backend, 128+int(syscall.SIGKILL))
	})
}

func TestServiceRunsAndStopsWhileTheRegistryIsDown(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(t, "backend")
	agent := harness.Start(t, running(agentFor(t, "http://"+harness.FreeAddr(t), backend.Addr), backend.Command()))
	agent.WaitLog("no server")
	harness.Eventually(t, func() error { return harness.Listening(backend.Addr) })
	expectCode(t, agent.Stop(), 0)
	harness.Must(t, stopped(backend)())
}

package agent

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestAppAndPortAreEnough(t *testing.T) {
	t.Parallel()
	server, envoy := startMesh(t)
	backend := harness.StartBackend(t, "backend")
	_, port := harness.SplitAddr(t, backend.Addr)
	harness.Start(t, harness.Command{
		Path: harness.Binary(t),
		Args: []string{"agent", "--app", "orders", "--port", strconv.Itoa(port)},
		Env:  []string{"ROLLCALL_SERVER=" + server.URL},
	})
	envoy.WaitRoute("orders")

	host, err := os.Hostname()
	harness.Must(t, err)
	want := harness.Listed{
		ID: fmt.Sprintf("%s:orders:%d", host, port), App: "ORDERS", VIP: "orders",
		Status: "UP", HostName: "127.0.0.1", IPAddr: "127.0.0.1",
	}
	want.Port.Number = port
	instances, err := server.Eureka().Instances()
	harness.Must(t, err)
	got := instances[want.ID]
	got.Metadata = nil
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("registration (-want +got):\n%s", diff)
	}
}

func TestTrafficFollowsHealth(t *testing.T) {
	t.Parallel()
	server, envoy := startMesh(t)
	steady := harness.StartBackend(t, "steady")
	server.Eureka().Register(harness.Instance{App: "orders", Addr: steady.Addr})
	envoy.WaitRoute("orders")
	load := harness.StartLoad(t, envoy.Request("orders", "/"))

	var health atomic.Int32
	health.Store(http.StatusServiceUnavailable)
	moody := harness.NewBackend(t, "moody").Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/health" {
			w.Header().Set("Location", "/")
			w.WriteHeader(int(health.Load()))
		}
	}))
	harness.Start(t, agentFor(t, server.EurekaURL(), moody.Addr, "--health", "/health"))
	expect := func(status string, backends ...*harness.Backend) {
		t.Helper()
		waitStatus(t, server, moody.Addr, status)
		envoy.WaitHosts("orders", harness.Addrs(backends...)...)
		if answered := load.Next(40).ByBackend(); len(answered) != len(backends) {
			t.Fatalf("while %s, requests went to %v", status, answered)
		}
	}
	expect("STARTING", steady)
	health.Store(http.StatusOK)
	expect("UP", steady, moody)
	health.Store(http.StatusFound)
	expect("DOWN", steady)
	health.Store(http.StatusNoContent)
	expect("UP", steady, moody)

	// An operator's word outlasts a spell of ill health.
	path := harness.Instance{App: "orders", Addr: moody.Addr}.Path()
	harness.Must(t, server.Eureka().Do(http.MethodPut, path+"/status?value=OUT_OF_SERVICE", "").OK())
	health.Store(http.StatusInternalServerError)
	expect("DOWN", steady)
	health.Store(http.StatusOK)
	expect("OUT_OF_SERVICE", steady)
	harness.Must(t, load.Stop().OK())
}

func TestWithoutAHealthURLThePortIsChecked(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	backend := harness.NewBackend(t, "backend")
	agent := harness.Start(t, agentFor(t, server.EurekaURL(), backend.Addr))
	waitStatus(t, server, backend.Addr, "STARTING")
	backend.Serve(nil)
	waitStatus(t, server, backend.Addr, "UP")
	backend.Close()
	waitStatus(t, server, backend.Addr, "DOWN")
	expectCode(t, agent.Stop(), 0)
	harness.Must(t, server.Eureka().HasStatus(backend.Addr, harness.Absent))
}

func TestHeartbeatsKeepAShortLease(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	addr := harness.StartBackend(t, "backend").Addr
	agent := harness.Start(t, agentFor(t, server.EurekaURL(), addr, "--lease", "3s"))
	isUp := func() error { return server.Eureka().HasStatus(addr, "UP") }
	harness.Eventually(t, isUp)
	harness.Consistently(t, 4*time.Second, isUp)

	agent.Freeze()
	waitStatus(t, server, addr, harness.Absent)
	agent.Resume()
	harness.Eventually(t, isUp)
}

// The servers share nothing, so each shows whether the agent has moved to it.
func TestFailsOverBetweenServers(t *testing.T) {
	t.Parallel()
	const atOnce = "--warm-up=0" // a heartbeat for an unknown lease would start one
	late, frozen, last := harness.NewServer(t, atOnce), harness.StartServer(t, atOnce), harness.StartServer(t, atOnce)
	addr := harness.StartBackend(t, "backend").Addr
	agent := harness.Start(t, agentFor(t, late.EurekaURL()+","+frozen.EurekaURL(), addr, "--server", last.URL))
	waitStatus(t, frozen, addr, "UP")

	frozen.Freeze()
	waitStatus(t, last, addr, "UP")

	last.Kill()
	agent.WaitLog("no server")
	late.Start()
	waitStatus(t, late, addr, "UP")

	expectCode(t, agent.Stop(), 0)
	harness.Must(t, late.Eureka().HasStatus(addr, harness.Absent))
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	nobody := harness.FreeAddr(t)
	for _, test := range []struct {
		args []string
		want string
	}{
		{[]string{"--port", "70000"}, "--port"},
		{[]string{"--app", " "}, "--app"},
		{[]string{"--ip", "orders.example"}, "--ip"},
		{[]string{"--ip", "0.0.0.0"}, "--ip"},
		{[]string{"--health", "health"}, "--health"},
		{[]string{"--health-interval", "0s"}, "--health-interval"},
		{[]string{"--heartbeat", "1500ms"}, "--heartbeat"},
		{[]string{"--heartbeat", "10s", "--lease", "15s"}, "--lease"},
		{[]string{"--drain", "-1s"}, "--drain"},
		{[]string{"--metadata", "canary"}, "--metadata"},
		{[]string{"--server", "ftp://user:hunter2@" + nobody}, "--server"},
		{[]string{"./orders"}, "after --"},
		{[]string{"--", "/no/such/program"}, "/no/such/program"},
	} {
		result := harness.Run(t, agentFor(t, "http://"+nobody, nobody, test.args...))
		if result.Code == 0 || !strings.Contains(result.Stderr, test.want) || strings.Contains(result.Stderr, "hunter2") {
			t.Errorf("%q: exit code %d and %q, want an error about %s", test.args, result.Code, result.Stderr, test.want)
		}
	}
}

func TestDeregistersFromAServerThatWasRestarting(t *testing.T) {
	t.Parallel()
	server, backend := harness.StartServer(t), harness.StartBackend(t, "backend")
	agent := harness.Start(t, agentFor(t, server.URL, backend.Addr, "--drain", "5m"))
	waitStatus(t, server, backend.Addr, "UP")
	server.Stop()
	agent.Signal(syscall.SIGTERM)
	agent.WaitLog("could not deregister")
	server.Start()
	waitStatus(t, server, backend.Addr, harness.Absent)
}

func TestDeregistersOnAHangupWithNobodyReadingItsLog(t *testing.T) {
	t.Parallel()
	server, backend := harness.StartServer(t), harness.StartBackend(t, "backend")
	command := agentFor(t, server.URL, backend.Addr)
	// A handler here keeps the agent from inheriting an ignored SIGHUP, as under nohup.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	agent := exec.CommandContext(t.Context(), command.Path, command.Args...)
	agent.Env = append(os.Environ(), harness.WatchRaces(t))
	log, err := agent.StderrPipe()
	harness.Must(t, err)
	harness.Must(t, errors.Join(agent.Start(), log.Close()))
	waitStatus(t, server, backend.Addr, "UP")
	harness.Must(t, errors.Join(agent.Process.Signal(syscall.SIGHUP), agent.Wait()))
	harness.Must(t, server.Eureka().HasStatus(backend.Addr, harness.Absent))
}

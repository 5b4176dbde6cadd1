package sidecar

import (
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestACommandsFirstCallWorksAndItsOutputIsItsOwn(t *testing.T) {
	t.Parallel()
	server, _ := withOrders(t)
	s := newSidecar(t, "sidecar", server, "--", "sh", "-c", `curl -fsS http://orders/ && curl -fsS "$0/healthz"; exit 7`, server.URL)
	result := harness.Run(t, s.Command)
	if result.Code != 7 || result.Stdout != "orders-1ok\n" || strings.Count(result.Stderr, "\n") != 1 {
		t.Errorf("%+v", result)
	}
	harness.Must(t, closed(s.admin)())
}

func TestAJobThatEndsBeforeAnyReportIsSeenAsACaller(t *testing.T) {
	t.Parallel()
	server, _ := withOrders(t)
	server.Eureka().Register(harness.Instance{App: "unused", Addr: harness.StartBackend(t, "unused-1").Addr})
	harness.Expect(t, harness.Run(t, newSidecar(t, "sidecar", server, "--on-demand=false", "--", "curl", "-fsS", "http://orders/").Command), 0, "orders-1")
	for service, want := range map[string]bool{"orders": true, "unused": false} {
		if callers := server.Get("/api/v1/traffic/callers?service=" + service).Body; strings.Contains(callers, "checkout") != want {
			t.Errorf("%s has the callers %s", service, callers)
		}
	}
}

func TestACommandGetsSignalsAndCanCallWhileItStops(t *testing.T) {
	t.Parallel()
	server, _ := withOrders(t)
	process := newSidecar(t, "sidecar", server, "--", "sh", "-c", `
		trap 'echo got HUP' HUP; trap 'echo got INT' INT; trap 'sleep 0.3; curl -fsS http://orders/; exit 3' TERM
		echo started; while :; do sleep 0.05; done`).start(t)
	process.WaitLog("started")
	process.Signal(syscall.SIGHUP)
	process.WaitLog("got HUP")
	// To the whole group, as a terminal sends Ctrl-C. Envoy must not get it.
	harness.Must(t, syscall.Kill(-process.PID(), syscall.SIGINT))
	process.WaitLog("got INT")
	expectCode(t, process.Stop(), 3)
	if log := process.Log(); !strings.Contains(log, "orders-1") || strings.Contains(log, "restarting") {
		t.Error("the last call failed, or Envoy was restarted")
	}
}

func TestCallsInFlightFinish(t *testing.T) {
	t.Parallel()
	server, backend := withOrders(t)
	s := newSidecar(t, "sidecar", server)
	process := s.start(t)
	// A connection that is idle holds nothing up.
	idle, err := net.Dial("tcp", s.addr)
	harness.Must(t, err)
	defer idle.Close()
	reply := make(chan harness.Reply)
	go func() { reply <- s.request("orders", "/?delay=2s").Send() }()
	waitReceived(t, backend, "/?delay=2s")
	expectCode(t, process.Stop(), 0)
	harness.Must(t, (<-reply).OK())
	if strings.Contains(process.Log(), "still in flight") {
		t.Error("the sidecar waited until its deadline")
	}
}

func TestAnOpenTCPConnectionIsWaitedForUntilASecondSignal(t *testing.T) {
	t.Parallel()
	backend, port := harness.StartBackend(t, "db"), harness.FreePort(t)
	server := harness.NewServer(t).WriteConfig(fmt.Sprintf("services:\n  db: {protocol: tcp, local-port: %d}\n", port)).Start()
	server.Eureka().Register(harness.Instance{App: "db", Addr: backend.Addr})
	process := newSidecar(t, "sidecar", server).start(t)
	harness.Must(t, harness.Get(fmt.Sprint("http://127.0.0.1:", port)).OK()) // the client keeps its connection
	process.Signal(syscall.SIGTERM)
	process.WaitLog("waiting for calls in flight")
	expectCode(t, process.Stop(), 0)
}

func TestTheCommandWaitsForRollcall(t *testing.T) {
	t.Parallel()
	server := harness.NewServer(t)
	patient := harness.Start(t, newSidecar(t, "sidecar", server, "--", "echo", "it ran").Command)
	stopped := newSidecar(t, "sidecar", server, "--", "echo", "it ran")
	impatient := harness.Start(t, stopped.Command)
	patient.WaitLog("still waiting")
	impatient.WaitLog("still waiting")
	expectCode(t, impatient.Stop(), 128+int(syscall.SIGTERM))
	harness.Must(t, closed(stopped.admin)())
	if strings.Contains(patient.Log()+impatient.Log(), "it ran") {
		t.Fatal("a command ran before Envoy was ready")
	}
	// The port is not open yet, and is taken all the same.
	second := newSidecar(t, "sidecar", server, "--listen", patient.Command.Args[slices.Index(patient.Command.Args, "--listen")+1])
	harness.Expect(t, harness.Run(t, second.Command), 1, "is in use, perhaps by another sidecar", "--listen")
	server.Start()
	expectCode(t, patient.Wait(), 0)
	harness.Must(t, harness.Contains(patient.Log(), "it ran"))
}

func TestTwoSidecarsWithCommandsNeedNoPorts(t *testing.T) {
	t.Parallel()
	server, _ := withOrders(t)
	s := newSidecar(t, "sidecar", server)
	s.Args = append(s.Args[:slices.Index(s.Args, "--listen")], "--", "sh", "-c", "curl -fsS http://orders/ && exec sleep 120")
	a, b := harness.Start(t, s.Command), harness.Start(t, s.Command)
	a.WaitLog("orders-1")
	b.WaitLog("orders-1")
	for _, field := range []string{"proxy", "admin", "node"} {
		if value := logged(t, a, field); value == logged(t, b, field) {
			t.Errorf("both have the %s %s", field, value)
		}
	}
	proxy, err := url.Parse(logged(t, a, "proxy"))
	harness.Must(t, err)
	othersAdmin := harness.Request{URL: "http://" + logged(t, b, "admin") + "/ready", Client: harness.NewClient(nil)}
	othersAdmin.Client.Transport.(*http.Transport).Proxy = http.ProxyURL(proxy)
	harness.Must(t, harness.Contains(othersAdmin.Send().Body, "does not pass the request through"))
	othersAdmin.Client.CloseIdleConnections()
	harness.Must(t, harness.Contains(harness.Succeed(t, "proxies", "--server", server.URL), logged(t, a, "node"), logged(t, b, "node")))
	expectCode(t, a.Stop(), 128+int(syscall.SIGTERM))
}

func TestASecondSidecarWorksWithoutAViewsPortAndSaysSo(t *testing.T) {
	t.Parallel()
	port := harness.FreePort(t)
	server := harness.NewServer(t).WriteConfig(fmt.Sprintf("views:\n  canary:\n    services: {orders: %d}\n", port)).Start()
	server.Eureka().Register(harness.Instance{App: "orders", Addr: harness.StartBackend(t, "orders-1").Addr})
	newSidecar(t, "sidecar", server).start(t)
	harness.Eventually(t, func() error { return harness.Get(fmt.Sprint("http://127.0.0.1:", port)).OK() })

	call := []string{"--", "curl", "-fsS", "http://orders/"}
	result := harness.Run(t, newSidecar(t, "sidecar", server, call...).Command)
	if harness.Expect(t, result, 0, "orders-1", "opens no view's port"); strings.Contains(result.Stderr, "in use") {
		t.Errorf("%+v", result)
	}
	harness.Expect(t, harness.Run(t, newSidecar(t, "sidecar --views canary", server, call...).Command), 0, "orders-1", fmt.Sprint("view/", port), "Address already in use")
}

func TestTheAgentRegistersAndProxies(t *testing.T) {
	t.Parallel()
	server, _ := withOrders(t)
	backend := harness.NewBackend(t, "checkout-1")
	_, port := harness.SplitAddr(t, backend.Addr)
	service := backend.Command()
	s := newSidecar(t, "agent --sidecar", server, slices.Concat([]string{
		"--port", strconv.Itoa(port), "--id", "one", "--health-interval", "50ms", "--drain", "0s", "--", "sh", "-c",
		`trap 'curl -fsS http://orders/last; exit' TERM; curl -fsS http://orders/first || exit; env "$@" & wait`, "sh",
	}, service.Env, []string{service.Path}, service.Args)...)
	process := s.start(t)
	process.Await(harness.Patience, func() error { return s.request("checkout", "/").Send().OK() })
	expectCode(t, process.Stop(), 0)
	if calls := strings.Count(process.Log(), "orders-1"); calls != 2 {
		t.Errorf("%d of the service's first and last calls worked", calls)
	}
	harness.Must(t, server.Eureka().HasStatus("one", harness.Absent))
	harness.Must(t, closed(s.admin)())
}

func TestMistakesAreExplained(t *testing.T) {
	t.Parallel()
	server := harness.NewServer(t)       // never started, so that nothing here may wait for it
	issuer := harness.StartServer(t).URL // Envoy starts only with a certificate
	program := func(script string) string {
		path := harness.WriteFile(t, "envoy", "#!/bin/sh\n"+script)
		harness.Must(t, os.Chmod(path, 0o700))
		return path
	}
	const version = `echo "envoy  version: 0a1b/%s/Clean/RELEASE/BoringSSL"`
	busy := harness.StartBackend(t, "stranger").Addr
	_, busyPort := harness.SplitAddr(t, busy)
	for _, c := range []struct {
		args []string
		code int
		text string
	}{
		{[]string{"--envoy", "no-such-envoy"}, 1, "Get Envoy in one of these ways"},
		{[]string{"--envoy", program(fmt.Sprintf(version, "1.35.9"))}, 1, "is Envoy 1.35.9, and the sidecar needs 1.36 or later"},
		{[]string{"--envoy", program("echo Laravel Envoy 2.10")}, 1, "is not the Envoy proxy"},
		{[]string{"--server", issuer, "--envoy", program(fmt.Sprintf(version, "1.36.0-dev") + `; [ "$1" = --version ] || exit 9`)}, 1, "exit code 9 from Envoy"},
		{[]string{"--server", issuer, "--envoy", program(fmt.Sprintf(version, "2.0.0") + `; [ "$1" = --version ] || exit 139`)}, 1, `"after":"800ms"`},
		{[]string{"--listen", busy}, 1, "choose another port with --listen"},
		{[]string{"--admin-port", strconv.Itoa(busyPort)}, 1, "choose another port with --admin-port"},
		{[]string{"--port", "1", "--ip", "127.0.0.1", "--inbound-port", strconv.Itoa(busyPort)}, 1, "choose another port with --inbound-port"},
		{[]string{"--port", "1", "--inbound-port", "1"}, 2, "--port is the application's own"},
		{[]string{"--inbound-port", "1"}, 2, "need --port"},
		{[]string{"--identity-cert", "cert.pem"}, 2, "go together"},
		{[]string{"--", "no-such-command"}, 1, "cannot start the command"},
		{[]string{"curl"}, 2, "goes after --"},
		{[]string{"curl", "-s"}, 2, "goes after --"},
		{[]string{"--app", " "}, 2, "--app must be"},
		{[]string{"--xds-addr", "127.0.0.1"}, 2, "is not host:port"},
		{[]string{"--server", "https://" + server.EurekaAddr}, 2, "Envoy needs --ca"},
		{[]string{"--token-file", t.TempDir() + "/missing"}, 2, "--token-file"},
	} {
		if err := harness.Run(t, newSidecar(t, "sidecar", server, c.args...).Command).Ended(c.code, c.text); err != nil {
			t.Errorf("%v: %v", c.args, err)
		}
	}
	harness.Expect(t, harness.Run(t, newSidecar(t, "agent", server, "--port", strconv.Itoa(busyPort)).Command), 2, "needs --sidecar")
}

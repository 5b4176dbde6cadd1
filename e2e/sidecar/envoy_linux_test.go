package sidecar

import (
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestEnvoyIsRestartedAndNeverOutlivesTheSidecar(t *testing.T) {
	t.Parallel()
	server, _ := withOrders(t)
	s := newSidecar(t, "sidecar", server, "--", "sleep", "120")
	process := s.start(t)

	// While a stranger has the port, Envoy calls itself ready and must not be believed.
	process.Freeze()
	harness.Must(t, syscall.Kill(process.EnvoyPID(), syscall.SIGKILL))
	var stranger net.Listener
	harness.Eventually(t, func() (err error) {
		stranger, err = net.Listen("tcp", s.addr)
		return err
	})
	process.Resume()
	process.WaitLog(`exit code 137 from Envoy; its own messages are above","after":"100ms"`)
	process.WaitLog(`no listener on ` + s.addr + `; Envoy's own messages are above","after":"200ms"`)
	stranger.Close()
	process.WaitLog("ready again")
	harness.Must(t, s.request("orders", "/").Send().OK())

	process.Kill()
	harness.Eventually(t, closed(s.admin))
}

func TestAProgramThatTookTheAdminPortIsLeftAlone(t *testing.T) {
	t.Parallel()
	s := newSidecar(t, "sidecar", harness.StartServer(t))
	process := s.start(t)
	process.Freeze()
	harness.Must(t, syscall.Kill(process.EnvoyPID(), syscall.SIGKILL))
	harness.Eventually(t, closed(s.admin))
	stranger := harness.NewBackend(t, "sidecar::") // its answers look like those of a ready Envoy
	stranger.Addr = s.admin
	stranger.Serve(nil)
	process.Resume()
	process.WaitLog("exit code 1 from Envoy")
	expectCode(t, process.Stop(), 0)
	for _, request := range stranger.Received() {
		if request.Method != http.MethodGet {
			t.Errorf("it was sent %s %s", request.Method, request.URI)
		}
	}
	if strings.Contains(process.Log(), "ready again") {
		t.Error("it was taken for the sidecar's Envoy")
	}
}

func TestAnInteractiveCommandHasTheTerminal(t *testing.T) {
	t.Parallel()
	server, _ := withOrders(t)
	s := newSidecar(t, "sidecar", server, "--", "sh", "-c", `
		read service; trap 'curl -fsS http://$service/; echo; exit 5' INT; echo waiting; while :; do sleep 0.05; done`)
	// Python lends a terminal, types a line and then Ctrl-C, and prints what appears there.
	s.Path, s.Args = "python3", append([]string{"-c", `
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execv(sys.argv[1], sys.argv[1:])
os.write(terminal, b"orders\n")
for line in open(terminal, closefd=False):
    print(line)
    if "waiting" == line.strip():
        os.write(terminal, b"\x03")
    if "orders-1" in line:
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
`, s.Path}, s.Args...)
	harness.Expect(t, harness.Run(t, s.Command), 5, "orders-1")
}

func TestATokenOverTLSIsShownNowhere(t *testing.T) {
	t.Parallel()
	token, entry := harness.NewCredential(t, "checkout", "--role", "read")
	ca := harness.NewAuthority(t, "ca")
	pair, caFile := ca.Issue("127.0.0.1"), harness.WriteFile(t, "ca.pem", ca.Cert)
	server := harness.NewServer(t, "--xds-tls-cert", harness.WriteFile(t, "cert.pem", pair.Cert), "--xds-tls-key", harness.WriteFile(t, "key.pem", pair.Key)).
		WriteConfig(harness.CredentialsHeader + entry).Start()

	s := newSidecar(t, "sidecar", server, "--ca", caFile, "--token-file", harness.WriteFile(t, "token", token+"\r\n"), "--", "sh", "-c", "env; echo listed; exec sleep 120")
	process := s.start(t)
	process.WaitLog("listed")
	dump := harness.Get("http://" + s.admin + "/config_dump")
	harness.Must(t, dump.OK())
	for place, text := range map[string]string{
		"the log or the command's variables": process.Log(),
		"Envoy's arguments":                  harness.ReadFile(t, fmt.Sprintf("/proc/%d/cmdline", process.EnvoyPID())),
		"Envoy's config dump":                dump.Body,
		"Envoy's server info":                harness.Get("http://" + s.admin + "/server_info").Body,
	} {
		if strings.Contains(text, token) {
			t.Errorf("the token is in %s", place)
		}
	}

	if process.Stop(); strings.Contains(process.Log(), "could not tell Rollcall") {
		t.Error("the report of its stop was refused")
	}

	refused := newSidecar(t, "sidecar", server, "--ca", caFile)
	refused.Env = append(refused.Env, "ROLLCALL_TOKEN=not-the-token")
	harness.Start(t, refused.Command).WaitLog("wrong user name, password or token")
}

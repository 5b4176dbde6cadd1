// Package sidecar tests `rollcall sidecar` and `rollcall agent --sidecar` with real Envoy.
package sidecar

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// noProxies hides the settings of the machine that runs the tests.
var noProxies = []string{"http_proxy=", "HTTP_PROXY=", "no_proxy=", "NO_PROXY=", "JAVA_TOOL_OPTIONS=", "NODE_USE_ENV_PROXY="}

// sidecar is the command for a sidecar on ports of its own. Later flags replace earlier ones.
type sidecar struct {
	harness.Command
	addr, admin string
}

func newSidecar(t *testing.T, verb string, server *harness.Server, args ...string) sidecar {
	t.Helper()
	addr, adminPort := harness.FreeAddr(t), strconv.Itoa(harness.FreePort(t))
	return sidecar{addr: addr, admin: "127.0.0.1:" + adminPort, Command: harness.Command{
		Name: verb, Path: harness.Binary(t), Env: slices.Clone(noProxies),
		Args: slices.Concat(strings.Fields(verb), []string{
			"--app", "checkout", "--server", server.URL, "--xds-addr", server.XDSAddr,
			"--envoy", harness.EnvoyBinary(t), "--listen", addr, "--admin-port", adminPort,
		}, args),
	}}
}

func (s sidecar) start(t *testing.T) *harness.Process {
	t.Helper()
	process := harness.Start(t, s.Command)
	process.WaitLog("the sidecar is ready")
	return process
}

func (s sidecar) request(service, path string) harness.Request {
	return harness.Request{URL: "http://" + s.addr + path, Host: service}
}

// withOrders starts a server and a service.
func withOrders(t *testing.T) (*harness.Server, *harness.Backend) {
	t.Helper()
	server, backend := harness.StartServer(t), harness.StartBackend(t, "orders-1")
	server.Eureka().Register(harness.Instance{App: "orders", Addr: backend.Addr})
	return server, backend
}

func waitReceived(t *testing.T, backend *harness.Backend, uri string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if !slices.ContainsFunc(backend.Received(), func(r harness.Received) bool { return r.URI == uri }) {
			return fmt.Errorf("%s has not been called", uri)
		}
		return nil
	})
}

func closed(addr string) func() error {
	return func() error {
		if harness.Listening(addr) == nil {
			return fmt.Errorf("%s is still open", addr)
		}
		return nil
	}
}

// logged returns the first value of a field in the log.
func logged(t *testing.T, process *harness.Process, field string) string {
	t.Helper()
	match := regexp.MustCompile(`"` + field + `":"([^"]*)"`).FindStringSubmatch(process.Log())
	if match == nil {
		t.Fatalf("the log has no %s", field)
	}
	return match[1]
}

func expectCode(t *testing.T, got, want int) {
	t.Helper()
	if got != want {
		t.Errorf("exit code %d, want %d", got, want)
	}
}

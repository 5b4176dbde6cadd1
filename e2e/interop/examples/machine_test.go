//go:build interop

// Package examples runs the deployment examples as plain processes, each with its own command and environment.
// Only addresses and paths are changed.
package examples

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// machine stands in for an example's hosts and containers, with free ports on loopback and one folder.
type machine struct {
	t                       *testing.T
	dir                     string
	eurekaAddr, sidecarAddr string
	adminAddr, viewPort     string
	*strings.Replacer
}

func newMachine(t *testing.T) *machine {
	m := &machine{t: t, dir: t.TempDir(), eurekaAddr: harness.FreeAddr(t), sidecarAddr: harness.FreeAddr(t),
		adminAddr: harness.FreeAddr(t), viewPort: fmt.Sprint(harness.FreePort(t))}
	xdsAddr := harness.FreeAddr(t)
	_, adminPort := harness.SplitAddr(t, m.adminAddr)
	bin := filepath.Join(m.dir, "bin")
	harness.Must(t, os.Mkdir(bin, 0o700))
	harness.Must(t, os.Symlink(harness.Binary(t), filepath.Join(bin, "rollcall")))
	harness.Must(t, os.Symlink(harness.EnvoyBinary(t), filepath.Join(bin, "envoy")))
	m.Replacer = strings.NewReplacer(
		"rollcall:8761", m.eurekaAddr, "=:8761", "="+m.eurekaAddr,
		"rollcall:18000", xdsAddr, "rollcall-1:18000", xdsAddr, "=:18000", "="+xdsAddr,
		"rollcall bootstrap", fmt.Sprintf("rollcall bootstrap --admin-port %d --listen %s", adminPort, m.sidecarAddr),
		"127.0.0.1:15001", m.sidecarAddr, "0.0.0.0:15001", m.sidecarAddr, "127.0.0.1:9901", m.adminAddr,
		"15101", m.viewPort, "8080", fmt.Sprint(harness.FreePort(t)), "0.0.0.0", "127.0.0.1",
		"/usr/local/bin", bin, "/etc/rollcall", m.dir, "/etc/envoy", m.dir, "/bootstrap", m.dir, "/shared", m.dir, "/srv", m.dir,
	)
	return m
}

// command moves a command and its NAME=value environment onto the machine.
func (m *machine) command(words []string, env ...string) harness.Command {
	args := []string{"PATH=" + filepath.Join(m.dir, "bin") + ":" + os.Getenv("PATH"), "XDG_STATE_HOME=" + filepath.Join(m.dir, "state"), "no_proxy="}
	for _, word := range append(env, words...) {
		args = append(args, m.Replace(word))
	}
	return harness.Command{Name: strings.Join(words, " "), Path: "env", Args: args, Dir: m.dir}
}

func (m *machine) start(words []string, env ...string) *harness.Process {
	return harness.Start(m.t, m.command(words, env...))
}

func (m *machine) run(words []string, env ...string) harness.Result {
	m.t.Helper()
	result := harness.Run(m.t, m.command(words, env...))
	harness.Expect(m.t, result, 0)
	return result
}

func (m *machine) serve(args []string, env ...string) {
	m.t.Helper()
	m.start(append([]string{"rollcall"}, args...), env...).Await(harness.Patience, func() error {
		return harness.Get("http://" + m.eurekaAddr + "/readyz").OK()
	})
}

// configure runs the documented commands that write rollcall.yaml, and returns the token of checkout.
// The token may also register orders, which a real cluster would give one of its own.
func (m *machine) configure() string {
	script, _, _ := strings.Cut(harness.DocExample(m.t, "deploy.md", "sh", "kubectl apply"), "kubectl")
	script = strings.Replace(script, "--role", "--names checkout,orders --role", 1)
	return find(m.t, `shown only now: (\S+)`, m.run([]string{"sh", "-ec", script}).Stderr)
}

// startOrders registers a service for the application to call.
func (m *machine) startOrders(token string) *harness.Backend {
	orders := harness.StartBackend(m.t, "orders")
	m.eureka(token).Register(harness.Instance{App: "orders", Addr: orders.Addr})
	return orders
}

func (m *machine) eureka(token string) *harness.Eureka {
	return harness.NewEureka(m.t, "http://checkout:"+token+"@"+m.eurekaAddr+"/eureka/")
}

// find returns the first group of a pattern, in which ^ and $ match at each line.
func find(t *testing.T, pattern, text string) string {
	t.Helper()
	match := regexp.MustCompile("(?m)" + pattern).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("nothing matches %s in:\n%s", pattern, text)
	}
	return match[1]
}

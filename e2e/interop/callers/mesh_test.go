//go:build interop

package callers_test

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// mesh is a server, and a sidecar whose command is a shell that runs each script that it is sent.
type mesh struct {
	server  *harness.Server
	envoy   *harness.Envoy
	scripts *os.File
	// ports turns the guide's local ports into free ones.
	ports *strings.Replacer
}

const runScripts = `while read -r script; do
  sh -e "$script" </dev/null >"$script.out" 2>&1
  echo $? >"$script.code"
done <"$0"`

func startMesh(t *testing.T) mesh {
	t.Helper()
	ports := strings.NewReplacer("16379", fmt.Sprint(harness.FreePort(t)), "15432", fmt.Sprint(harness.FreePort(t)))
	// Nothing passes through, so no example can reach a resolver by way of Envoy.
	policy := ports.Replace(harness.DocExample(t, guide, "yaml", "local-port")) +
		"defaults: {timeouts: {idle: 2s, idle-connection: 1s}}\npassthrough: {only: []}\n"
	server := harness.NewServer(t).WriteConfig(policy).Start()

	pipe := filepath.Join(t.TempDir(), "scripts")
	harness.Must(t, syscall.Mkfifo(pipe, 0o600))
	scripts, err := os.OpenFile(pipe, os.O_RDWR, 0)
	harness.Must(t, err)
	t.Cleanup(func() { scripts.Close() })

	adminPort := fmt.Sprint(harness.FreePort(t))
	harness.Start(t, harness.Command{
		Name: "sidecar", Path: harness.Binary(t),
		Env: []string{"http_proxy=", "HTTP_PROXY=", "no_proxy=", "NO_PROXY=", "JAVA_TOOL_OPTIONS=", "NODE_USE_ENV_PROXY=", "GOPROXY=off"},
		Args: []string{
			"sidecar", "--app", "checkout", "--server", server.URL, "--xds-addr", server.XDSAddr, "--envoy", harness.EnvoyBinary(t),
			"--listen", harness.FreeAddr(t), "--admin-port", adminPort, "--", "sh", "-c", runScripts, pipe,
		},
	}).WaitLog("the sidecar is ready")
	return mesh{server, &harness.Envoy{AdminAddr: "127.0.0.1:" + adminPort}, scripts, ports}
}

// register lasts until the test ends, and returns once the sidecar has these instances and no others.
func (m mesh) register(t *testing.T, service string, addrs ...string) {
	t.Helper()
	for _, addr := range addrs {
		t.Cleanup(harness.NewEureka(t, m.server.EurekaURL()).Register(harness.Instance{App: service, Addr: addr}).Cancel)
	}
	harness.Eventually(t, func() error {
		if clusters, err := m.envoy.Clusters(); err == nil && clusters[service] == nil {
			return nil // the first example's first call fetches it
		}
		return m.envoy.HasHosts(service, addrs...)
	})
}

// run returns the output of a script, which must succeed.
func (m mesh) run(t *testing.T, script string) string {
	t.Helper()
	path := harness.WriteFile(t, "script", script)
	_, err := fmt.Fprintln(m.scripts, path)
	harness.Must(t, err)
	var code []byte
	harness.Within(t, 3*harness.Patience, func() error {
		if code, _ = os.ReadFile(path + ".code"); len(code) == 0 {
			return fmt.Errorf("%s is still running", script)
		}
		return nil
	})
	output := harness.ReadFile(t, path+".out")
	if string(code) != "0\n" {
		t.Fatalf("%s ended with %s%s", script, code, output)
	}
	return output
}

// install copies a folder of testdata into .tools, under a name with the hash of its file of pins, and runs a command there.
func install(t *testing.T, folder, pins string, command string) string {
	t.Helper()
	source := filepath.Join("testdata", folder)
	name := fmt.Sprintf("callers-%s-%.6x", folder, sha256.Sum256([]byte(harness.ReadFile(t, filepath.Join(source, pins)))))
	return harness.Install(t, name, func(dir string) error {
		if err := os.CopyFS(dir, os.DirFS(source)); err != nil {
			return err
		}
		return harness.Exec(dir, "sh", "-c", command)
	})
}

// installPython returns an interpreter that has the clients.
func installPython(t *testing.T) string {
	t.Helper()
	return "PYTHONPATH=" + install(t, "python", "requirements.txt",
		"python3 -m pip install --no-deps --target . -r requirements.txt") + " python3"
}

// installNode returns a folder whose node_modules has axios and Node itself.
func installNode(t *testing.T) string {
	t.Helper()
	return install(t, "node", "package-lock.json", "npm ci --ignore-scripts --no-audit --no-fund")
}

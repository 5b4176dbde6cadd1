// Package importing runs what `rollcall import` prints, as a server's settings and as a real Envoy's policy.
package importing

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// imported returns what the command prints for an application.yml.
func imported(t *testing.T, text string, variables []string, flags ...string) string {
	t.Helper()
	result := harness.Run(t, harness.Command{
		Path: harness.Binary(t), Args: append([]string{"import", "application.yml"}, flags...),
		Env: variables, Dir: filepath.Dir(harness.WriteFile(t, "application.yml", text)),
	})
	harness.Expect(t, result, 0)
	return result.Stdout
}

func TestTheDocumentedExample(t *testing.T) {
	t.Parallel()
	got := imported(t, harness.DocExample(t, "import.md", "yaml", "ServerListRefreshInterval: 5000"), nil)
	if want := harness.DocExample(t, "import.md", "yaml", "# Imported from"); strings.TrimSpace(got) != strings.TrimSpace(want) {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

const cluster = `
spring.security.user: {name: eureka, password: "${EUREKA_PASSWORD}"}
server.address: 127.0.0.1
login: ${spring.security.user.name}:${spring.security.user.password}
eureka:
  server: {enableSelfPreservation: false, evictionIntervalTimerInMs: 2000}
  client.serviceUrl.defaultZone: http://${login}@127.0.0.1:%[1]d/eureka/,http://${login}@127.0.0.1:%[2]d/eureka/
---
spring.profiles: peer0
server.port: %[1]d
---
spring.config.activate.on-profile: peer1
server.port: %[2]d
`

func TestAnImportedClusterStartsAndReplicatesUnderItsOldPassword(t *testing.T) {
	t.Parallel()
	const password = "correct-horse"
	ports := []int{harness.FreePort(t), harness.FreePort(t)}
	var clients []*harness.Eureka
	for i, port := range ports {
		text := imported(t, fmt.Sprintf(cluster, ports[0], ports[1]), []string{"EUREKA_PASSWORD=" + password}, "--env", "--profile", fmt.Sprint("peer", i))
		if strings.Contains(text, password) {
			t.Fatalf("the password is in the result:\n%s", text)
		}
		path := harness.WriteFile(t, "rollcall.yaml", text)
		harness.Must(t, os.WriteFile(filepath.Join(filepath.Dir(path), "peer-password"), []byte(password+"\n"), 0o600))
		harness.Start(t, harness.Command{
			Path: harness.Binary(t), Args: []string{"serve", "--config", path, "--xds-addr", harness.FreeAddr(t), "--data-dir", t.TempDir()},
		})
		clients = append(clients, harness.NewEureka(t, fmt.Sprintf("http://eureka:%s@127.0.0.1:%d/eureka/", password, port)))
	}
	for _, port := range ports {
		harness.Eventually(t, func() error { return harness.Get(fmt.Sprintf("http://127.0.0.1:%d/readyz", port)).OK() })
	}
	if reply := harness.Get(fmt.Sprintf("http://127.0.0.1:%d/eureka/apps", ports[0])); reply.Status != http.StatusUnauthorized {
		t.Errorf("without the password: got %v, want 401", reply)
	}
	clients[0].Register(harness.Instance{App: "orders", ID: "one", Addr: harness.FreeAddr(t)})
	harness.Eventually(t, func() error { return clients[1].HasStatus("one", "UP") })
}

const caller = `
orders.ribbon:
  listOfServers: %s
  MaxAutoRetries: 1
  MaxAutoRetriesNextServer: 1
  OkToRetryOnAllOperations: true
  retryableStatusCodes: 502
`

func TestEnvoyMakesTheCallersRetries(t *testing.T) {
	t.Parallel()
	for flag, posts := range map[string]int{"--retry-writes=false": 1, "--retry-writes": 4} {
		t.Run(flag, func(t *testing.T) {
			t.Parallel()
			backend := harness.NewBackend(t, "orders").Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/failing" {
					w.WriteHeader(http.StatusBadGateway)
				}
			}))
			server := harness.NewServer(t).WriteConfig(imported(t, fmt.Sprintf(caller, backend.Addr), nil, flag)).Start()
			envoy := harness.StartEnvoy(t, harness.EnvoyOptions{Bootstrap: harness.Rollcall(t, "bootstrap", "--xds-addr", server.XDSAddr).Stdout})
			envoy.WaitHosts("orders", backend.Addr)
			envoy.WaitRoute("orders")
			for method, want := range map[string]int{http.MethodGet: 4, http.MethodPost: posts} {
				before := len(backend.Received())
				request := envoy.Request("orders", "/failing")
				request.Method = method
				reply := request.Send()
				if got := len(backend.Received()) - before; got != want || reply.Status != http.StatusBadGateway {
					t.Errorf("%s: %d attempts and %v, want %d and 502", method, got, reply, want)
				}
			}
		})
	}
}

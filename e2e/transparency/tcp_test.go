package transparency

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// addGreeter registers an instance that speaks first, as MySQL does: it sends its name, and then echoes.
func addGreeter(t *testing.T, server *harness.Server, name, version string) *harness.Lease {
	addr := harness.FreeAddr(t)
	serve(t, addr, func(c http1) {
		fmt.Fprintln(c, name)
		_, _ = io.Copy(c.Conn, c.in)
	})
	return server.Eureka().Register(harness.Instance{
		App: "db", Addr: addr, Metadata: map[string]string{"version": version}, Interval: time.Second, Duration: 5 * time.Second,
	})
}

// greeters returns who answered many connections, with "" for any that nobody did.
func greeters(t *testing.T, addr string) string {
	names := map[string]bool{}
	for range 60 {
		c := dial(t, addr)
		name, _ := c.readLine()
		names[name] = true
		c.Close()
	}
	return fmt.Sprintf("%q", slices.Sorted(maps.Keys(names)))
}

func awaitGreeters(t *testing.T, addr string, want ...string) {
	t.Helper()
	harness.Eventually(t, func() error { return harness.Contains(greeters(t, addr), fmt.Sprintf("%q", want)) })
}

func TestTCPConnectionsGoToLiveInstancesAndStayOpen(t *testing.T) {
	t.Parallel()
	port := harness.FreePort(t)
	server := harness.NewServer(t).WriteConfig(fmt.Sprintf(`
telemetry: {access-log: {}}
services: {db: {protocol: tcp, local-port: %d, timeouts: {idle: 100ms, idle-connection: 100ms, request: 100ms}}}`, port)).Start()
	addGreeter(t, server, "a", "v1")
	for range 3 {
		server.Eureka().Register(harness.Instance{App: "db", Addr: harness.FreeAddr(t)})
	}
	addr := loopback(port)
	if startEnvoy(t, server, "--services", "other"); harness.Listening(addr) == nil {
		t.Fatal("a sidecar that does not get the service opened its port")
	}
	envoy := startEnvoy(t, server, "--on-demand")
	pooled := dial(t, addr)
	defer pooled.Close()
	wantLine := func(want string) {
		if got, err := pooled.readLine(); got != want {
			t.Fatalf("the pooled connection gave %q, %v; want %q", got, err, want)
		}
	}
	wantLine("a")
	// The live instance is now the busiest, so only ejection keeps connections from the dead ones.
	harness.Must(t, harness.Contains(greeters(t, addr), `["a"]`))
	harness.Eventually(t, func() error { return harness.Contains(envoy.Log(), `"cluster":"db"`) })

	silent := addGreeter(t, server, "b", "v1")
	awaitGreeters(t, addr, "a", "b")
	silent.Pause()
	awaitGreeters(t, addr, "a")

	fmt.Fprintln(pooled, "still open")
	wantLine("still open")
}

func TestTCPConnectionsFollowAChangeOfSubsetsWithNoneLost(t *testing.T) {
	for _, flags := range [][]string{nil, {"--state-of-the-world"}} {
		t.Run(strings.Join(flags, ""), func(t *testing.T) {
			t.Parallel()
			port := harness.FreePort(t)
			config := func(rest string) string {
				return fmt.Sprintf("services: {db: {protocol: tcp, local-port: %d, %s}}", port, rest)
			}
			server := harness.NewServer(t).WriteConfig(config("")).Start()
			for name, version := range map[string]string{"a": "v1", "b": "v2", "c": "v3"} {
				addGreeter(t, server, name, version)
			}
			startEnvoy(t, server, flags...)
			for _, step := range [][2]string{
				{"subsets: {x: {version: v1}}, routes: [{to: x}]", `["a"]`},
				{"subsets: {y: {version: v2}, z: {version: v3}}, routes: [{split: {y: 1, z: 1}}]", `["b" "c"]`},
				{"", `["a" "b" "c"]`},
			} {
				server.WriteConfig(config(step[0]))
				harness.Eventually(t, func() error {
					got := greeters(t, loopback(port))
					if strings.Contains(got, `""`) {
						t.Fatalf("a connection was lost on the way to {%s}", step[0])
					}
					return harness.Contains(got, step[1])
				})
			}
		})
	}
}

func TestAMovedServiceChangesBetweenHTTPAndTCP(t *testing.T) {
	t.Parallel()
	port, backend := harness.FreePort(t), harness.StartBackend(t, "orders-1")
	config := func(protocol string) string {
		return fmt.Sprintf("views: {canary: {services: {orders: %d}}}\nservices: {orders: {protocol: %s}}", port, protocol)
	}
	server := harness.NewServer(t).WriteConfig(config("tcp")).Start()
	server.Eureka().Register(harness.Instance{App: "orders", Addr: backend.Addr})
	startEnvoy(t, server)
	harness.Eventually(t, func() error {
		return harness.Contains(server.Get("/views/canary/eureka/apps/ORDERS").Body, fmt.Sprint(">", port, "<"))
	})
	request := harness.Request{URL: "http://" + loopback(port), Header: map[string][]string{"Connection": {"close"}}}
	for _, step := range []struct{ protocol, hops string }{{"http1", "x"}, {"tcp", ""}} {
		server.WriteConfig(config(step.protocol))
		harness.Eventually(t, func() error {
			harness.Must(t, request.Send().OK())
			all := backend.Received()
			return harness.Contains("<"+all[len(all)-1].Header.Get("X-Rollcall-Hops")+">", "<"+step.hops+">")
		})
	}
}

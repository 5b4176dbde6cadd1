package faults

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/proxyless/scenario"
)

// doubt registers an instance that sends no heartbeat. Its lease is silent after 25 s, and ends 25 s later.
func (m mesh) doubt(t *testing.T, instance harness.Instance) *harness.Lease {
	t.Helper()
	instance.Interval, instance.Duration = time.Second, 50*time.Second
	lease := m.register(t, instance)
	lease.Pause()
	return lease
}

// frozenAddr accepts connections and reads nothing, as the kernel does for a stopped process.
func frozenAddr(t *testing.T) string {
	listener, err := net.Listen("tcp", harness.FreeAddr(t))
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

func secureAddr(t *testing.T, pair harness.KeyPair) string {
	certificate, err := tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
	harness.Must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	server.TLS, server.EnableHTTP2 = &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}, true
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func securely(t *testing.T, app, addr string) harness.Instance {
	_, port := harness.SplitAddr(t, addr)
	return harness.Instance{App: app, Addr: addr, Fields: harness.Object{"securePort": harness.Object{"$": port, "@enabled": "true"}}}
}

// awaitChecks waits until the proxy has found so many of a cluster's suspects alive, and so many not.
func awaitChecks(t *testing.T, envoy *harness.Envoy, cluster string, sound, alive, dead int) {
	t.Helper()
	harness.Eventually(t, func() error {
		stats, err := envoy.Stats(`health_check\.(healthy|failure)$`)
		got, failures := stats["cluster."+cluster+".health_check.healthy"], stats["cluster."+cluster+".health_check.failure"]
		if err == nil && (got != alive || failures < dead) {
			return fmt.Errorf("%d of %s pass their checks and %d checks failed, want %d and %d", got, cluster, failures, alive, dead)
		}
		return err
	})
	awaitHosts(t, envoy, cluster, sound+alive+dead, dead)
}

func TestSuspectsGetTrafficOnlyWhileTheyAnswer(t *testing.T) {
	t.Parallel()
	onEachPath(t, suspectsGetTrafficOnlyWhileTheyAnswer)
}

func suspectsGetTrafficOnlyWhileTheyAnswer(t *testing.T, p path) {
	ca := harness.NewAuthority(t, "ca")
	m := p.startMesh(t, fmt.Sprintf(`
self-preservation: false
defaults: {tls: {ca-file: %s, server-name: secure.test}}
services:
  h2: {protocol: http2}
  secure-h2: {protocol: http2}
  raw: {protocol: tcp}
  checked: {health-check: {interval: 500ms, timeout: 1s}}
`, harness.WriteFile(t, "ca.pem", ca.Cert)))

	// One suspect answers, one is frozen and one refuses connections.
	threeSuspects := func(cluster string, alive func(*testing.T) string, as func(*testing.T, string, string) harness.Instance) func(*testing.T) {
		return func(t *testing.T) {
			for _, addr := range []string{alive(t), frozenAddr(t), harness.FreeAddr(t)} {
				m.doubt(t, as(t, strings.TrimSuffix(cluster, "+grpc"), addr))
			}
			awaitChecks(t, m.envoy, cluster, 0, 1, 2)
			if !strings.HasSuffix(cluster, "+grpc") {
				harness.Must(t, m.envoy.Request(cluster, "/").GivingUpAfter(5*time.Second).Repeat(30).OK())
			}
		}
	}
	web := func(t *testing.T) string { return harness.StartBackend(t, "alive").Addr }
	secure := func(t *testing.T) string { return secureAddr(t, ca.Issue("secure.test")) }
	plainly := func(_ *testing.T, app, addr string) harness.Instance { return harness.Instance{App: app, Addr: addr} }

	together(t, map[string]func(*testing.T){
		"HTTP/2":          threeSuspects("h2", web, plainly),
		"TLS":             threeSuspects("secure", secure, securely),
		"HTTP/2 over TLS": threeSuspects("secure-h2", secure, securely),
		"a server that hangs up on other hosts' requests": threeSuspects("named", func(t *testing.T) string {
			return harness.NewBackend(t, "alive").Serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				if r.Host != "named" {
					panic(http.ErrAbortHandler)
				}
			})).Addr
		}, plainly),
		"a gRPC port": threeSuspects("rpc+grpc", func(t *testing.T) string { return scenario.StartBackend(t, "alive") },
			func(t *testing.T, app, addr string) harness.Instance {
				_, port := harness.SplitAddr(t, addr)
				return harness.Instance{App: app, Addr: harness.FreeAddr(t), Metadata: metadata{"gRPC_port": fmt.Sprint(port)}}
			}),
		"TCP, where accepting a connection is the answer": func(t *testing.T) {
			m.doubt(t, harness.Instance{App: "raw", Addr: frozenAddr(t)})
			m.doubt(t, harness.Instance{App: "raw", Addr: harness.FreeAddr(t)})
			awaitChecks(t, m.envoy, "raw", 0, 1, 1)
		},
		"a service with a health check of its own": func(t *testing.T) {
			for addr, path := range map[string]string{web(t): "/health", web(t): "/health", frozenAddr(t): "/unchecked-while-sound"} {
				m.doubt(t, harness.Instance{App: "checked", Addr: addr, Fields: harness.Object{"healthCheckUrl": "http://" + addr + path}})
			}
			harness.Eventually(t, func() error {
				if m.envoy.Stat(`^cluster\.checked\.health_check\.network_failure$`) == 0 {
					return errors.New("no check has failed")
				}
				return nil
			})
			awaitChecks(t, m.envoy, "checked", 0, 2, 1)
		},
		"HTTP/1.1, with a caller that sends one request at a time": m.frozenSuspect,
	})
}

func (m mesh) frozenSuspect(t *testing.T) {
	sound := m.add(t, "orders", nil, nil, "sound")[0]
	alive, stopped := harness.StartBackend(t, "alive"), harness.NewBackend(t, "stopped")
	process := stopped.Spawn()
	lease := m.doubt(t, harness.Instance{App: "orders", Addr: alive.Addr})
	m.doubt(t, harness.Instance{App: "orders", Addr: stopped.Addr})
	request := m.envoy.Request("orders", "/").GivingUpAfter(5 * time.Second)
	awaitAnswers(t, request, 3)
	checks := func(backend *harness.Backend) (n int) {
		for _, received := range backend.Received() {
			if received.Method == http.MethodOptions {
				n++
			}
		}
		return n
	}
	process.Freeze()

	awaitChecks(t, m.envoy, "orders", 1, 1, 1)
	wantShare(t, request.Repeat(200), 30, 70, "alive")
	fresh := m.startCaller(t, harness.EnvoyOptions{Metadata: harness.Object{"rollcall.services": "orders"}})
	wantShare(t, fresh.Request("orders", "/").GivingUpAfter(5*time.Second).Repeat(200), 30, 70, "alive")

	process.Resume()
	awaitAnswers(t, request, 3)
	load := harness.StartLoad(t, request)
	lease.Resume()
	harness.Must(t, lease.Renew().OK())
	harness.Eventually(t, func() error {
		if n := m.envoy.Stat(`^cluster\.orders\.health_check\.healthy$`); n > 1 {
			return fmt.Errorf("%d instances are still checked", n)
		}
		return nil
	})
	harness.Must(t, load.Next(20).OK())
	harness.Must(t, load.Stop().OK())
	if checks(sound) > 0 || checks(alive) == 0 {
		t.Errorf("the sound instance was checked %d times, and the suspect %d", checks(sound), checks(alive))
	}
}

func TestHeldLeasesCostNothing(t *testing.T) {
	t.Parallel()
	onEachPath(t, heldLeasesCostNothing)
}

func heldLeasesCostNothing(t *testing.T, p path) {
	m := p.startMesh(t, "{}")
	m.add(t, "orders", nil, nil, "a", "b", "c", "d")
	var leases []*harness.Lease
	for range 20 {
		lease := m.register(t, harness.Instance{App: "orders", Addr: harness.FreeAddr(t), Interval: time.Second, Duration: 6 * time.Second})
		harness.Must(t, lease.Renew().OK())
		leases = append(leases, lease)
	}
	var deadline time.Time
	for _, lease := range leases {
		_, deadline = lease.Pause()
	}
	time.Sleep(time.Until(deadline))

	awaitChecks(t, m.envoy, "orders", 4, 0, 20)
	harness.Must(t, concurrently(m.envoy.Request("orders", "/"), 8, 25).OK())
	awaitHosts(t, m.envoy, "orders", 24, 20)
	if n := m.envoy.Stat(`^cluster\.orders\.upstream_rq_retry$`); n > 0 {
		t.Errorf("%d requests went to a dead instance first", n)
	}
}

// Switching checks off for the instances that are not in doubt must not reach a cluster that Rollcall did not build.
func TestAnEnvoyWithItsOwnClusterKeepsItsOwnChecks(t *testing.T) {
	t.Parallel()
	m := mesh{server: harness.StartServer(t)}
	m.add(t, "orders", nil, status(http.StatusServiceUnavailable), "sick")
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{File: "eds-only.yaml", XDS: []string{m.server.XDSAddr}, Edit: func(bootstrap harness.Object) {
		harness.Dig(bootstrap, "static_resources", "clusters", 0)["health_checks"] = []any{harness.Object{
			"timeout": "5s", "interval": "1s", "unhealthy_threshold": 1, "healthy_threshold": 1, "http_health_check": harness.Object{"path": "/health"},
		}}
	}})
	awaitChecks(t, envoy, "orders", 0, 0, 1)
}

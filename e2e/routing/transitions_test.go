package routing

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// A change reaches Envoy one resource at a time. These tests stop it halfway, with a file that is missing or a
// health check that does not return, and look at where requests go meanwhile.

// lookFor is long enough for a push that should not be made to arrive.
const lookFor = 300 * time.Millisecond

// patientChecks keep a new cluster warming until each instance has answered.
const patientChecks = "timeouts: {idle-connection: 1m}, health-check: {path: /health, timeout: 1m}"

func missingFile(t *testing.T) string { return filepath.Join(t.TempDir(), "missing.pem") }

// addStuck registers an instance that answers nothing until it is released.
func (m mesh) addStuck(app string, meta metadata) (release func()) {
	released := make(chan struct{})
	m.register(harness.NewBackend(m.t, "stuck").Serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-released:
		case <-r.Context().Done():
		}
	})), harness.Instance{App: app, Metadata: meta})
	return func() { close(released) }
}

func awaitStat(t *testing.T, envoy *harness.Envoy, pattern string) {
	t.Helper()
	harness.Eventually(t, func() error { return equal(pattern+" is above 0", envoy.Stat(pattern) > 0, true) })
}

func TestAGatewayThatRejectsItsListenerExposesNothingNew(t *testing.T) {
	for _, variant := range harness.Variants {
		t.Run(string(variant), func(t *testing.T) {
			m := startMesh(t, "gateways: {edge: {expose: [{service: orders}, {service: retired}]}}")
			for _, name := range []string{"orders", "retired", "admin"} {
				m.add(name, name, nil)
			}
			gateway := harness.StartEnvoy(t, harness.EnvoyOptions{File: "gateway.yaml", XDS: []string{m.XDSAddr}, Variant: variant})
			gateway.ExpectRejections()

			cert, key := pemFiles(t, harness.NewAuthority(t, "ca").Issue("127.0.0.1"))
			m.WriteConfig(fmt.Sprintf("gateways: {edge: {expose: [{service: orders}, {service: admin}], tls: {cert-file: %q, key-file: %q, client-ca-file: %q}}}",
				cert, key, missingFile(t)))
			awaitStat(t, gateway, `lds\.update_rejected`)
			harness.Eventually(t, func() error { return hasClusters(gateway, "admin", "orders") })
			harness.Consistently(t, lookFor, func() error { return gateway.Get("any", "/admin/").HasStatus(http.StatusNotFound) })
			wantStatus(t, gateway.Request("any", "/retired/"), http.StatusNotFound)
			wantAnswers(t, gateway.Request("any", "/orders/"), "orders")
		})
	}
}

func TestANewlyDeclaredServiceIsNotReachedAheadOfItsRoutes(t *testing.T) {
	const services = "services: {orders: {subsets: {stable: {version: v1}}, routes: [{to: stable}]}, slow: {" + patientChecks + "}}\n"
	m := startMesh(t, services+"sidecars: {sidecar: {services: [other]}}")
	m.add("orders", "stable", metadata{"version": "v1"})
	m.add("orders", "canary", metadata{"version": "v2"})
	release := m.addStuck("slow", nil)
	envoy := m.proxy()

	m.WriteConfig(services + "sidecars: {sidecar: {services: [orders, slow]}}")
	harness.Eventually(t, func() error { return hostCount(envoy, "orders", 2) })
	harness.Consistently(t, lookFor, func() error { return envoy.Get("orders", "/").HasStatus(http.StatusNotFound) })
	release()
	awaitAnswers(t, envoy.Request("orders", "/"), "stable")
}

func TestGRPCCallsDoNotMeetTheFirstInstanceWithAWebPortOfItsOwn(t *testing.T) {
	m := startMesh(t, "defaults: {"+patientChecks+"}")
	only := startGRPCBackend(t, "only")
	m.Eureka().Register(harness.Instance{App: "orders", Addr: only.addr})
	envoy := m.proxy()
	conn := dialThrough(t, envoy, "orders")
	harness.Must(t, grpcAnswers(t, conn, "only"))

	release := m.addStuck("orders", startGRPCBackend(t, "side").portMetadata(t))
	awaitStat(t, envoy, `cluster_manager\.warming_clusters`)
	harness.Consistently(t, lookFor, func() error { return envoy.HasHosts("orders", only.addr) })
	release()
	harness.Eventually(t, func() error { return hostCount(envoy, "orders", 2) })
	harness.Must(t, grpcAnswers(t, conn, "side"))
}

func TestAProxyThatLacksTheCAFileStillReachesPlainInstances(t *testing.T) {
	m := startMesh(t, fmt.Sprintf("defaults: {tls: {ca-file: %q}}", missingFile(t)))
	plain := m.add("orders", "plain", nil)
	running := m.proxy()
	secure := m.addSecure("orders", "secure", "a.test", harness.NewAuthority(t, "ca").Issue("a.test"), nil)
	for _, envoy := range []*harness.Envoy{running, m.proxy()} {
		envoy.ExpectRejections()
		wantNoPlainText(t, envoy, "orders", plain, secure)
	}
}

func TestTLSSettingsThatAProxyRejectsLeaveTheOldOnesWorking(t *testing.T) {
	ca := harness.NewAuthority(t, "ca")
	good := harness.WriteFile(t, "ca.pem", ca.Cert)
	m := startMesh(t, fmt.Sprintf("services: {orders: {tls: {ca-file: %q}}}", good))
	m.addSecure("orders", "secure", "a.test", ca.Issue("a.test"), nil)
	envoy := m.proxy()
	envoy.ExpectRejections()
	load := harness.StartLoad(t, envoy.Request("orders", "/"))

	const changed = "services: {orders: {tls: {ca-file: %q, server-name: a.test}, subsets: {new: {version: v1}}, routes: [{to: new}]}}"
	m.WriteConfig(fmt.Sprintf(changed, missingFile(t)))
	awaitStat(t, envoy, `cluster\.orders/new\.upstream_rq_200`)
	harness.Must(t, harness.Contains(harness.Succeed(t, "proxies", "--server", m.URL), "rejecting", "missing.pem"))

	m.WriteConfig(fmt.Sprintf(changed, good))
	harness.Eventually(t, func() error { return harness.Contains(harness.Succeed(t, "proxies", "--server", m.URL), "in-sync") })
	load.Next(8)
	harness.Must(t, load.Stop().OK())
}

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

// patientChecks keep a new cluster warming until each instance has answered.
const patientChecks = "timeouts: {idle-connection: 1m}, health-check: {path: /health, timeout: 1m}"

func missingFile(t *testing.T) string { return filepath.Join(t.TempDir(), "missing.pem") }

// addStuck registers an instance that answers nothing until it is released.
func (m mesh) addStuck(app string) (release func()) {
	released := make(chan struct{})
	m.register(harness.NewBackend(m.t, "stuck").Serve(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-released:
		case <-r.Context().Done():
		}
	})), harness.Instance{App: app})
	return func() { close(released) }
}

func awaitStat(t *testing.T, envoy *harness.Envoy, pattern string) {
	t.Helper()
	harness.Eventually(t, func() error { return equal(pattern+" is above 0", envoy.Stat(pattern) > 0, true) })
}

func TestAGatewayThatRejectsItsListenerFollowsThePolicyButExposesNothingNew(t *testing.T) {
	for _, variant := range harness.Variants {
		t.Run(string(variant), func(t *testing.T) {
			m := startMesh(t, `
services: {orders: {subsets: {old: {version: v1}}, routes: [{to: old}]}}
gateways: {edge: {expose: [{service: orders}, {service: shop, actuator: true}, {service: web, prefix: /}]}}`)
			for _, name := range []string{"orders", "shop", "admin", "web"} {
				m.add(name, name, nil)
			}
			gateway := harness.StartEnvoy(t, harness.EnvoyOptions{File: "gateway.yaml", XDS: []string{m.XDSAddr}, Variant: variant})
			gateway.ExpectRejections()
			wantStatus(t, gateway.Request("any", "/shop/actuator"), http.StatusOK)
			load := harness.StartLoad(t, gateway.Request("any", "/orders/"))

			cert, key := pemFiles(t, harness.NewAuthority(t, "ca").Issue("127.0.0.1"))
			m.WriteConfig(fmt.Sprintf(`
gateways:
  edge:
    expose: [{service: orders}, {service: shop}, {service: admin}, {service: web, prefix: /}]
    tls: {cert-file: %q, key-file: %q, client-ca-file: %q}`, cert, key, missingFile(t)))
			awaitStat(t, gateway, `lds\.update_rejected`)
			// The subset's cluster goes only once the new routes are in use.
			harness.Eventually(t, func() error { return hasClusters(gateway, "admin", "orders", "shop", "web") })
			load.Next(8)
			wantStatus(t, gateway.Request("any", "/admin/"), http.StatusNotFound)
			wantStatus(t, gateway.Request("any", "/shop/actuator"), http.StatusNotFound)
			wantAnswers(t, gateway.Request("any", "/other"), "web")
			harness.Must(t, answeredBy(load.Stop(), "orders"))
		})
	}
}

func TestANewlyDeclaredServiceIsNotReachedAheadOfItsRoutes(t *testing.T) {
	const services = "services: {orders: {subsets: {stable: {version: v1}}, routes: [{to: stable}]}, slow: {" + patientChecks + "}}\n"
	m := startMesh(t, services+"sidecars: {sidecar: {services: [other]}}")
	m.add("orders", "stable", metadata{"version": "v1"})
	m.add("orders", "canary", metadata{"version": "v2"})
	release := m.addStuck("slow")
	envoy := m.proxy()

	m.WriteConfig(services + "sidecars: {sidecar: {services: [orders, slow]}}")
	harness.Eventually(t, func() error { return hostCount(envoy, "orders", 2) })
	harness.Consistently(t, 300*time.Millisecond, func() error { return envoy.Get("orders", "/").HasStatus(http.StatusNotFound) })
	release()
	awaitAnswers(t, envoy.Request("orders", "/"), "stable")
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

package routing

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const canaryPolicy = `
services:
  orders:
    subsets:
      stable: {version: v1}
      canary: {version: v2}
    routes:
      - {headers: {X-Canary: "yes"}, to: canary}
      - {path-prefix: /admin/, to: stable}
      - split: {stable: 80, canary: 20}
`

func TestCanaryGetsItsShareAndFallsBackWhenItDies(t *testing.T) {
	m := startMesh(t, canaryPolicy)
	m.add("orders", "v1-a", metadata{"version": "v1"})
	m.add("orders", "v1-b", metadata{"version": "v1"})
	canary := m.add("orders", "v2", metadata{"version": "v2"})
	envoy := m.proxy()
	anyone := envoy.Request("orders", "/")
	tester := withHeader(anyone, "X-Canary", "yes")

	wantShare(t, anyone.Repeat(400), "v2", 40, 125)
	wantAnswers(t, envoy.Request("orders", "/admin/x"), "v1-a", "v1-b")
	wantAnswers(t, tester, "v2")

	closeAndAwait(t, envoy, canary, "orders/canary")
	wantAnswers(t, tester, "v1-a", "v1-b")
	canary.lease.Cancel()
	harness.Eventually(t, func() error { return hostCount(envoy, "orders/canary", 2) })
	wantAnswers(t, anyone, "v1-a", "v1-b")
}

// A sidecar sets these headers aside while Envoy chooses a route.
func TestRoutesMatchTheCallersOwnForwardingHeaders(t *testing.T) {
	port := harness.FreePort(t)
	m := startMesh(t, fmt.Sprintf(`
gateways: {edge: {expose: [{service: orders, prefix: /}]}}
services:
  orders:
    local-port: %d
    hint-header: X-Hint
    subsets: {stable: {version: v1}, canary: {version: v2}}
    routes:
      - {headers: {Referer: "http://beta.test/"}, to: canary}
      - {headers: {X-Forwarded-Proto: https}, to: canary}
      - {headers: {Upgrade: tcp}, to: canary}
      - to: stable`, port))
	m.add("orders", "v1", metadata{"version": "v1"})
	m.add("orders", "v2", metadata{"version": "v2"})

	for _, request := range []harness.Request{m.proxy().Request("orders", "/"), {URL: fmt.Sprint("http://127.0.0.1:", port)}} {
		awaitAnswers(t, request, "v1")
		for _, header := range []http.Header{
			{"Referer": {"http://beta.test/"}},
			{"X-Forwarded-Proto": {"https"}},
			{"Upgrade": {"tcp"}, "Connection": {"Upgrade"}},
		} {
			request.Header = header
			request.Header.Set("X-Hint", "none")
			if got := wantStatus(t, request, http.StatusOK).Body; got != "v2" {
				t.Errorf("%s with %v reached %s", request.URL, header, got)
			}
		}
	}
	gateway := m.proxy("--role", "gateway", "--name", "edge")
	awaitAnswers(t, withHeader(gateway.Request("shop.test", "/"), "Referer", "http://beta.test/"), "v2")
}

// closeAndAwait stops a backend that stays registered, and waits until the proxy has seen its connections end.
func closeAndAwait(t *testing.T, envoy *harness.Envoy, backend instance, cluster string) {
	t.Helper()
	backend.Close()
	harness.Eventually(t, func() error {
		if open := envoy.Stat(`^cluster\.` + cluster + `\.upstream_cx_active$`); open > 0 {
			return fmt.Errorf("%d connections are open", open)
		}
		return nil
	})
}

func hostCount(envoy *harness.Envoy, cluster string, want int) error {
	clusters, err := envoy.Clusters()
	if err == nil && len(clusters[cluster]) != want {
		return fmt.Errorf("%s has hosts %v, want %d", cluster, clusters[cluster], want)
	}
	return err
}

func TestSpringHintsChooseInstances(t *testing.T) {
	m := startMesh(t, "defaults: {hint-header: X-SC-LB-Hint}")
	m.add("orders", "blue", metadata{"hint": "blue"})
	m.add("orders", "green", metadata{"hint": "green"})
	m.add("orders", "plain", nil)
	request := m.proxy().Request("orders", "/")

	wantAnswers(t, withHeader(request, "X-SC-LB-Hint", "blue"), "blue")
	wantAnswers(t, withHeader(request, "X-SC-LB-Hint", "red"), "blue", "green", "plain")
	wantAnswers(t, request, "blue", "green", "plain")
}

func TestZoneIsPreferredUntilTooFewAreLeft(t *testing.T) {
	m := startMesh(t, "services: {strict: {zones: {mode: only}}, loose: {zones: {mode: ignore}}}")
	near := m.add("orders", "a-1", metadata{"zone": "EU-1A"})
	leaving := m.register(harness.StartBackend(t, "a-2"), harness.Instance{App: "orders", Fields: harness.Object{
		"dataCenterInfo": harness.Object{"name": "Amazon", "metadata": metadata{"availability-zone": "eu-1a"}},
	}})
	for _, name := range []string{"b-1", "b-2", "b-3"} {
		m.add("orders", name, metadata{"zone": "eu-1b"})
	}
	m.add("strict", "strict-b", metadata{"zone": "eu-1b"})
	m.add("loose", "loose-a", metadata{"zone": "eu-1a"})
	m.add("loose", "loose-b", metadata{"zone": "eu-1b"})
	envoy := m.proxy("--zone", "eu-1a")
	orders := envoy.Request("orders", "/")

	wantAnswers(t, orders, "a-1", "a-2")
	wantAnswers(t, envoy.Request("loose", "/"), "loose-a", "loose-b")
	wantStatus(t, envoy.Request("strict", "/"), 503)

	leaving.lease.Cancel()
	awaitAnswers(t, orders, "a-1", "b-1", "b-2", "b-3")

	// The zone dies with no word to the registry.
	leaving = m.add("orders", "a-3", metadata{"zone": "eu-1a"})
	awaitAnswers(t, orders, "a-1", "a-3")
	near.Close()
	leaving.Close()
	awaitAnswers(t, orders, "b-1", "b-2", "b-3")
}

func TestPolicyChangesUnderLoadFailNoRequest(t *testing.T) {
	const subsets = "subsets: {one: {version: v1}, two: {version: v2}}"
	steps := []struct {
		policy   string
		backends []string
	}{
		{"services: {orders: {" + subsets + ", routes: [{to: one}]}}", []string{"v1"}},
		{"services: {orders: {" + subsets + ", routes: [{to: two}], balancing: least-request, protocol: http2}}", []string{"v2"}},
		{"services: {orders: {subsets: {old: {version: v1}}, routes: [{to: old}], health-check: {path: /}}}", []string{"v1"}},
		{"defaults: {address: host-name, hint-header: X-Hint}\ntelemetry: {access-log: {requests: failed}}", []string{"v1", "v2"}},
		{"sidecars: {sidecar: {services: [orders]}}\nservices: {orders: {" + subsets + ", routes: [{split: {one: 0, two: 5}}]}}", []string{"v2"}},
		{"{}", []string{"v1", "v2"}},
	}
	m := startMesh(t, "{}")
	for _, version := range []string{"v1", "v2"} {
		m.register(harness.StartBackend(t, version), harness.Instance{
			App: "orders", Metadata: metadata{"version": version}, Fields: harness.Object{"hostName": "localhost"},
		})
	}
	var loads []*harness.Load
	for _, envoy := range []*harness.Envoy{m.proxy(), m.proxy("--state-of-the-world"), m.proxy("--on-demand")} {
		loads = append(loads, harness.StartLoad(t, envoy.Request("orders", "/")))
	}
	for _, step := range steps {
		m.WriteConfig(step.policy)
		for _, load := range loads {
			harness.Eventually(t, func() error { return answeredBy(load.Next(24), step.backends...) })
		}
	}
	for i, load := range loads {
		if err := load.Stop().OK(); err != nil {
			t.Errorf("proxy %d: %v", i, err)
		}
	}
}

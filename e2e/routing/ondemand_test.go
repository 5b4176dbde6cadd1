package routing

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestOnDemandSidecarHoldsWhatItCalls(t *testing.T) {
	m := startMesh(t, canaryPolicy)
	m.serve("echo", "echo-1", func(w http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	})
	m.add("unused", "unused-1", nil)
	m.add("orders", "v1", metadata{"version": "v1"})
	m.add("orders", "v2", metadata{"version": "v2"})
	envoy := m.proxy("--on-demand")
	harness.Must(t, hasClusters(envoy))

	first := withMethod(envoy.Request("ECHO:80", "/"), http.MethodPost)
	first.Body = strings.Repeat("x", 3<<20)
	if reply := wantStatus(t, first, http.StatusOK); reply.Body != fmt.Sprint(3<<20) {
		t.Errorf("the first request's body arrived as %s bytes", reply.Body)
	}
	harness.Must(t, hasClusters(envoy, "echo"))
	wantShare(t, envoy.Request("orders", "/").Repeat(400), "v2", 40, 125)

	wantStatus(t, envoy.Request("later", "/"), http.StatusNotFound)
	m.add("later", "later-1", nil)
	envoy.WaitRoute("later")
	harness.Must(t, hasClusters(envoy, "echo", "later", "orders", "orders/canary", "orders/stable"))
}

func TestWhatAnOnDemandSidecarHoldsNeedsNoServer(t *testing.T) {
	m := startMesh(t, `
services:
  orders:
    subsets: {canary: {version: v2}}
    routes: [{path-prefix: /rare, to: canary}]
sidecars: {checkout: {services: [listed]}}
`)
	m.add("orders", "v1", metadata{"version": "v1"})
	m.add("orders", "v2", metadata{"version": "v2"})
	m.add("unused", "unused-1", nil)
	m.Eureka().Register(harness.Instance{App: "listed", Addr: startGRPCBackend(t, "listed").addr})
	m.register(harness.StartBackend(t, "web"), harness.Instance{App: "both", Metadata: startGRPCBackend(t, "side").portMetadata(t)})
	first := m.proxy("--on-demand", "--name", "checkout")
	for _, service := range []string{"orders", "both"} {
		harness.Eventually(t, func() error {
			wantStatus(t, first.Request(service, "/"), http.StatusOK) // Envoy 1.36 reports no call of a cluster's first seconds
			return harness.Contains(m.Get("/api/v1/traffic/callers?service="+service).Body, "checkout")
		})
	}
	m.Stop()
	m.Start()
	next, other := m.proxy("--on-demand", "--name", "checkout"), m.proxy("--on-demand", "--name", "other")
	harness.Must(t, hasClusters(other))
	m.Kill()

	for _, envoy := range []*harness.Envoy{first, next} {
		harness.Must(t, hasClusters(envoy, "both", "both+grpc", "listed", "orders", "orders/canary"))
		harness.Must(t, equal("backend", wantStatus(t, envoy.Request("orders", "/rare"), http.StatusOK).Backend(), "v2"))
		wantStatus(t, envoy.Request("both", "/"), http.StatusOK)
		harness.Must(t, grpcAnswers(t, dialThrough(t, envoy, "both"), "side"))
		harness.Must(t, grpcAnswers(t, dialThrough(t, envoy, "listed"), "listed"))
	}
	harness.Must(t, harness.Contains(wantStatus(t, next.Request("unused", "/"), http.StatusServiceUnavailable).Body, "has yet to get the service"))

	// A server that knows nothing of the app's calls takes nothing away.
	m.DataDir = t.TempDir()
	m.Args = append(m.Args, "--warm-up", "0s")
	m.Start()
	m.add("unused", "unused-2", nil)
	next.WaitRoute("unused")
	clusters, err := next.Clusters()
	if harness.Must(t, err); clusters["orders/canary"] == nil {
		t.Errorf("the sidecar has only %v", clusters)
	}
}

func TestAnOnDemandSidecarKeepsWhatItsListGaveIt(t *testing.T) {
	m := startMesh(t, "sidecars: {checkout: {services: [orders]}}")
	m.add("orders", "orders-1", nil)
	m.add("billing", "billing-1", nil)
	envoy := m.proxy("--on-demand", "--name", "checkout")
	m.WriteConfig("sidecars: {checkout: {services: [billing]}}")
	harness.Eventually(t, func() error { return hasClusters(envoy, "billing", "orders") })
	harness.Consistently(t, time.Second, func() error { return hasClusters(envoy, "billing", "orders") })
}

func TestAGRPCCallJustAfterAPlainFirstCallReachesTheGRPCPort(t *testing.T) {
	m := startMesh(t, "{}")
	side, web, services := startGRPCBackend(t, "side"), harness.StartBackend(t, "web"), []string{}
	for i := range 60 {
		services = append(services, fmt.Sprint("both-", i))
	}
	m.register(web, harness.Instance{App: "both", VIP: strings.Join(services, ","), Metadata: side.portMetadata(t)})
	envoy := m.proxy("--on-demand")
	for _, service := range services {
		conn := dialThrough(t, envoy, service)
		conn.Connect()
		wantStatus(t, envoy.Request(service, "/"), http.StatusOK)
		harness.Must(t, grpcAnswers(t, conn, "side"))
	}
}

func TestFirstCallsWorkAgainOnceAFrozenServerIsPassedOver(t *testing.T) {
	first := startMesh(t, "{}")
	second := mesh{harness.StartServer(t, "--warm-up", "0s"), t}
	servers := map[string]mesh{"first": first, "second": second}
	for name, m := range servers {
		m.add("orders", name, nil)
		m.add("billing", name, nil)
	}
	envoy := second.proxy("--on-demand", "--xds-addr", first.XDSAddr)
	frozen := servers[wantStatus(t, envoy.Request("orders", "/"), http.StatusOK).Backend()]
	frozen.Freeze()
	defer frozen.Resume()
	envoy.WaitRoute("billing")
	if ejected := envoy.Stat(`^cluster\.Rollcall\.outlier_detection\.ejections_enforced_total$`); ejected == 0 {
		t.Error("Envoy could dial the frozen server again")
	}
}

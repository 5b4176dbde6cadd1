package routing

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestRetriesRepeatOnlyWhatThePolicyAllows(t *testing.T) {
	m := startMesh(t, `
defaults: {balancing: round-robin, outliers: {server-errors: 0}}
services:
  reads: {retries: {statuses: [503]}}
  everything: {retries: {statuses: [503], methods: [GET, POST]}}
  never: {retries: {count: 0}}
`)
	const all = "plain,reads,everything"
	m.register(harness.NewBackend(t, "bad").Serve(http.HandlerFunc(failing)), harness.Instance{App: "all", VIP: all})
	m.register(harness.StartBackend(t, "good"), harness.Instance{App: "all", VIP: all + ",never"})
	m.register(harness.NewBackend(t, "dead"), harness.Instance{App: "all", VIP: "never"})
	envoy := m.proxy()

	for _, test := range []struct {
		service, method string
		fails           bool
	}{
		{"plain", "GET", true},
		{"reads", "GET", false},
		{"reads", "POST", true},
		{"everything", "POST", false},
		{"never", "GET", true},
	} {
		if err := withMethod(envoy.Request(test.service, "/"), test.method).Repeat(10).OK(); (err != nil) != test.fails {
			t.Errorf("%s %s: error is %v", test.method, test.service, err)
		}
	}
}

func TestTimeouts(t *testing.T) {
	m := startMesh(t, `
services:
  whole: {timeouts: {request: 200ms}}
  quiet: {timeouts: {idle: 200ms}}
  each-try: {balancing: round-robin, timeouts: {per-try: 1s}, retries: {no-response: true}}
  connect: {timeouts: {connect: 50ms}, retries: {count: 0}}
`)
	stuck := m.register(harness.NewBackend(t, "stuck").Serve(http.HandlerFunc(hanging)), harness.Instance{App: "all", VIP: "whole,quiet,each-try"})
	m.add("each-try", "good", nil)
	m.Eureka().Register(harness.Instance{App: "connect", Addr: harness.StartBlackhole(t)})
	envoy := m.proxy()

	harness.Must(t, answeredBy(withMethod(envoy.Request("each-try", "/"), http.MethodGet).Repeat(2), "good"))
	lastReceived(t, stuck)
	wantStatus(t, envoy.Request("whole", "/"), http.StatusGatewayTimeout)
	wantStatus(t, envoy.Request("quiet", "/"), http.StatusGatewayTimeout)
	wantStatus(t, envoy.Request("connect", "/"), http.StatusServiceUnavailable)
	harness.Must(t, equal("connect timeouts", envoy.Stat(`^cluster\.connect\.upstream_cx_connect_timeout$`), 1))
}

func TestLimitsRefuseAtOnce(t *testing.T) {
	m := startMesh(t, "defaults: {limits: {requests: 2}}")
	release := make(chan struct{})
	backend := m.serve("orders", "slow", func(http.ResponseWriter, *http.Request) { <-release })
	request := m.proxy().Request("orders", "/")
	var held sync.WaitGroup
	for n := range 2 {
		held.Go(func() { request.Send() })
		harness.Eventually(t, func() error { return equal("requests held", len(backend.Received()), n+1) })
	}
	refused := request.Send()
	close(release)
	held.Wait()
	harness.Must(t, refused.HasStatus(http.StatusServiceUnavailable))
	wantStatus(t, request, http.StatusOK)
}

func TestAnInstanceThatKeepsFailingIsEjected(t *testing.T) {
	m := startMesh(t, "defaults: {outliers: {server-errors: 3, eject-for: 5m}}")
	m.serve("orders", "bad", failing)
	m.add("orders", "good", nil)
	calls := m.proxy().Request("orders", "/").Repeat(200)
	if failed := len(calls.Failed()); failed < 3 || failed > 50 {
		t.Errorf("%d of 200 requests failed, want 3 and what was sent before the ejection took hold", failed)
	}
}

func TestHealthChecksUseEachInstancesOwnURL(t *testing.T) {
	m := startMesh(t, "defaults: {health-check: {interval: 50ms}}")
	var sick atomic.Bool
	management := harness.NewBackend(t, "management").Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if sick.Load() {
			failing(w, r)
		}
	}))
	withHealthURL := func(backend *harness.Backend, url string) instance {
		return m.register(backend, harness.Instance{App: "orders", Fields: harness.Object{"healthCheckUrl": url}})
	}
	withHealthURL(harness.StartBackend(t, "a"), "http://"+management.Addr+"/actuator/health")
	b, odd := harness.StartBackend(t, "b"), harness.StartBackend(t, "odd")
	leaving := withHealthURL(b, "http://"+b.Addr+"/actuator/health")
	withHealthURL(odd, "http://"+odd.Addr+"/status")
	orders := m.proxy().Request("orders", "/")

	awaitAnswers(t, orders, "a", "b", "odd")
	sick.Store(true)
	awaitAnswers(t, orders, "b", "odd")
	sick.Store(false)
	leaving.lease.Cancel()
	awaitAnswers(t, orders, "a", "odd")

	harness.Must(t, equal("path checked", management.Received()[0].URI, "/actuator/health"))
	if slices.ContainsFunc(odd.Received(), func(r harness.Received) bool { return r.URI != "/" }) {
		t.Error("an instance was checked at another's path")
	}
}

package routing

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func countReceived(path string, backends ...instance) (n int) {
	for _, backend := range backends {
		for _, received := range backend.Received() {
			if received.URI == path {
				n++
			}
		}
	}
	return n
}

func TestRoutesSplitAMonolithThroughEveryKindOfProxy(t *testing.T) {
	port := harness.FreePort(t)
	m := startMesh(t, fmt.Sprintf(`
services:
  shop:
    local-port: %d
    routes:
      - {path-prefix: /billing/, service: Billing, rewrite-prefix: /v2/}
      - {path-prefix: /shop/billing/, service: billing, rewrite-prefix: /}
      - {methods: [PUT, DELETE], query: {v: a%%20b}, service: billing}
      - {path-prefix: /copied/, methods: [POST], mirror: {service: shadow}}
      - {path-prefix: /read/, mirror: {service: shadow}}
  billing:
    subsets: {stable: {version: v1}, canary: {version: v2}}
    routes: [{split: {stable: 1, canary: 0}}]
sidecars:
  scoped: {services: [shop]}
gateways:
  edge:
    expose: [{service: shop, prefix: /api}, {service: shop, keep-prefix: true}]
`, port))
	backends := map[string]instance{"shop": m.add("shop", "shop", nil), "billing": m.add("billing", "billing", metadata{"version": "v1"})}
	m.add("billing", "canary", metadata{"version": "v2"})
	shadow := m.add("shadow", "shadow", nil)
	scoped, onDemand, gateway := m.proxy("--name", "scoped"), m.proxy("--services", "on-demand"), m.gateway()
	for name, base := range map[string]string{
		"scoped": scoped.Addr, "on-demand": onDemand.Addr, "port": fmt.Sprint("127.0.0.1:", port), "gateway": gateway.Addr + "/api",
	} {
		request := func(path string) harness.Request { return harness.Request{URL: "http://" + base + path, Host: "shop"} }
		wantAnswers(t, request("/billing/1"), "billing")
		for _, test := range []struct{ method, path, backend, arrives string }{
			{"GET", "/billing/1?a=b", "billing", "/v2/1?a=b"},
			{"GET", "/billings", "shop", "/billings"},
			{"PUT", "/x?a=1&v=a%20b", "billing", "/x?a=1&v=a%20b"},
			{"GET", "/x?v=a%20b", "shop", "/x?v=a%20b"},
			{"PUT", "/x?v=a", "shop", "/x?v=a"},
			{"POST", "/read/" + name, "shop", "/read/" + name},
			{"DELETE", "/read/" + name, "shop", "/read/" + name},
			{"GET", "/read/" + name, "shop", "/read/" + name},
			{"POST", "/copied/" + name, "shop", "/copied/" + name},
		} {
			reply := wantStatus(t, withMethod(request(test.path), test.method), http.StatusOK)
			if reply.Backend() != test.backend || lastReceived(t, backends[test.backend]).URI != test.arrives {
				t.Errorf("%s: %+v reached %s as %s", name, test, reply.Backend(), lastReceived(t, backends[test.backend]).URI)
			}
		}
		harness.Eventually(t, func() error { return equal(name+"'s copies", countReceived("/copied/"+name, shadow), 1) })
		harness.Eventually(t, func() error { return equal(name+"'s copied reads", countReceived("/read/"+name, shadow), 1) })
	}
	for _, copied := range shadow.Received() {
		harness.Must(t, equal("a write to "+copied.URI+" was copied", copied.Method != http.MethodGet, strings.HasPrefix(copied.URI, "/copied/")))
	}
	wantStatus(t, gateway.Request("any", "/shop/billing/1"), http.StatusOK)
	harness.Must(t, equal("path", lastReceived(t, backends["billing"]).URI, "/1"))
	wantStatus(t, gateway.Request("any", "/billing/1"), http.StatusNotFound)
	wantStatus(t, gateway.Request("any", "/api/billing/actuator/env"), http.StatusNotFound)
}

func TestRouteOptions(t *testing.T) {
	const text = `100% %REQ(x-secret)% %% %HOSTNAME%`
	m := startMesh(t, `
services:
  orders:
    subsets: {live: {version: v1}, dark: {version: v2}, empty: {version: v3}}
    subset-fallback: false
    routes:
      - {path-prefix: /hurried, to: live, timeouts: {request: 100ms}}
      - path-prefix: /headers
        to: live
        request-headers: {set: {X-Text: '`+text+`'}, remove: [X-Secret]}
        response-headers: {set: {X-Text: '`+text+`'}, remove: [X-Backend]}
      - {path-prefix: /half, methods: [GET, POST], to: live, mirror: {subset: dark, percent: 50}}
      - {path-prefix: /nowhere, to: live, mirror: {subset: empty}}
      - {path-prefix: /late, to: live, delay: {for: 350ms}} # above the 300 ms checked, since a timer of Envoy may fire early
      - {path-prefix: /broken, to: live, abort: {status: 418, percent: 50}}
      - {to: live}
  failing:
    outliers: {server-errors: 0}
    routes: [{path-prefix: /again, retries: {statuses: [503], count: 2}}]
  slow:
    routes: [{hedge-after: 100ms}]
`)
	live, dark := m.add("orders", "live", metadata{"version": "v1"}), m.add("orders", "dark", metadata{"version": "v2"})
	broken := m.serve("failing", "failing", failing)
	slow := []instance{m.add("slow", "quick", nil), m.serve("slow", "stuck", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/hedged" {
			hanging(w, r)
		} else {
			time.Sleep(600 * time.Millisecond)
		}
	})}
	proxy := m.proxy()

	wantStatus(t, proxy.Request("orders", "/hurried?delay=2s"), http.StatusGatewayTimeout)
	wantStatus(t, proxy.Request("orders", "/?delay=200ms"), http.StatusOK)
	for path, attempts := range map[string]int{"/again": 3, "/once": 1} {
		wantStatus(t, proxy.Request("failing", path), http.StatusServiceUnavailable)
		harness.Must(t, equal("attempts at "+path, countReceived(path, broken), attempts))
	}

	reply := wantStatus(t, withHeader(proxy.Request("orders", "/headers"), "X-Secret", "s"), http.StatusOK)
	if got := lastReceived(t, live).Header; got.Get("X-Text") != text || got.Get("X-Secret") != "" || reply.Header.Get("X-Text") != text || reply.Backend() != "" {
		t.Errorf("the instance got %v, and the caller %v", got, reply.Header)
	}

	wantAnswers(t, proxy.Request("orders", "/nowhere"), "live")
	wantShare(t, proxy.Request("orders", "/half").Repeat(200), "live", 200, 200)
	harness.Eventually(t, func() error {
		copies := countReceived("/half", dark)
		return equal(fmt.Sprint(copies, " copies are about half"), copies > 60 && copies < 140, true)
	})
	harness.Must(t, equal("requests whose mirror is empty", countReceived("/nowhere", live, dark), 60))

	start := time.Now()
	wantStatus(t, proxy.Request("orders", "/late"), http.StatusOK)
	harness.Must(t, equal("delayed", time.Since(start) >= 300*time.Millisecond, true))
	statuses := map[int]int{}
	for range 200 {
		statuses[proxy.Get("orders", "/broken").Status]++
	}
	if n := statuses[http.StatusTeapot]; n < 60 || n > 140 || countReceived("/broken", live) != 200-n {
		t.Errorf("statuses: %v", statuses)
	}

	for calls := 0; calls < 10 || countReceived("/hedged", slow[1]) == 0; calls++ {
		harness.Must(t, answeredBy(proxy.Request("slow", "/hedged").Repeat(1), "quick"))
	}
	for method, attempts := range map[string]int{"POST": 1, "PUT": 1, "GET": 3} {
		path := "/" + method + "?delay=600ms"
		wantStatus(t, withMethod(proxy.Request("slow", path), method), http.StatusOK)
		harness.Eventually(t, func() error { return equal("attempts at "+method, countReceived(path, slow...), attempts) })
	}
}

func TestGRPCTakesTheRoutesThatApplyToIt(t *testing.T) {
	m := startMesh(t, `
services:
  old:
    routes:
      - {methods: [GET], abort: {status: 500}}
      - {query: {a: b}, abort: {status: 500}}
      - {methods: [POST], service: new, mirror: {service: shadow}, request-headers: {set: {a: b}}}
  denied:
    routes: [{service: new, abort: {status: 403}}]
  hurried:
    routes: [{service: new, timeouts: {request: 50ms}}]
  late:
    routes: [{service: new, delay: {for: 1s}}]
`)
	for _, name := range []string{"old", "new"} {
		m.Eureka().Register(harness.Instance{App: name, Addr: harness.FreeAddr(t), Metadata: startGRPCBackend(t, name).portMetadata(t)})
	}
	proxyless, proxy := bootstrap(t, "--role", "proxyless", "--xds-addr", m.XDSAddr), m.proxy("--services", "old,denied")
	harness.Must(t, grpcAnswers(t, dialProxyless(t, proxyless, "old"), "new"))
	harness.Must(t, grpcAnswers(t, dialThrough(t, proxy, "old"), "new"))
	_, err := callGRPC(t, dialThrough(t, proxy, "denied"))
	harness.Must(t, equal("code through Envoy", status.Code(err), codes.PermissionDenied))
	_, err = callGRPC(t, dialProxyless(t, proxyless, "denied"))
	harness.Must(t, equal("proxyless code", status.Code(err), codes.PermissionDenied))

	start := time.Now()
	harness.Must(t, grpcAnswers(t, dialProxyless(t, proxyless, "late"), "new"))
	harness.Must(t, equal("delayed", time.Since(start) >= time.Second, true))

	ctx, cancel := context.WithCancel(t.Context()) // with no deadline of its own
	defer cancel()
	defer time.AfterFunc(harness.Patience, cancel).Stop()
	stream, err := healthpb.NewHealthClient(dialProxyless(t, proxyless, "hurried")).Watch(ctx, &healthpb.HealthCheckRequest{})
	for err == nil {
		_, err = stream.Recv()
	}
	// The backend is told the deadline too, and its health service says Canceled if it sees it pass first.
	if code := status.Code(err); ctx.Err() != nil || code != codes.DeadlineExceeded && code != codes.Canceled {
		t.Errorf("the route's timeout did not end the stream: %v", err)
	}
	harness.Must(t, equal("a client rejected an update", strings.Contains(m.Log(), "rejected"), false))
}

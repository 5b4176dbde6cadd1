package mtls

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// rawStatus sends a path exactly as it is written.
func rawStatus(t *testing.T, request harness.Request, path string) (int, string) {
	t.Helper()
	target, err := url.Parse(request.URL)
	harness.Must(t, err)
	target.Opaque = path
	response, err := request.Client.Do(&http.Request{Method: request.Method, URL: target})
	harness.Must(t, err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

func TestAllow(t *testing.T) {
	t.Parallel()
	m := startMesh(t, `
services:
  payments:
    health-check: {path: /health, interval: 200ms}
    allow:
      - Checkout
      - {app: reports, methods: [GET], path-prefix: /api/totals}
      - {app: "*", path-prefix: /public/}
`)
	backend := harness.NewBackend(t, "payments").Serve(nil)
	// Callers can name the same process by either VIP, and only one has a list.
	payments := m.server.StartInbound(m.ca.IdentityDir("pay"), harness.Instance{App: "pay", VIP: "payments,legacy", Addr: backend.Addr})
	harness.Must(t, m.as("stranger", payments, "GET", "/").Send().HasStatus(http.StatusServiceUnavailable))
	lease := m.server.Eureka().Register(payments.Instance)
	awaitStatus(t, m.as("stranger", payments, "GET", "/"), http.StatusForbidden)

	totals := policy.Allowed{Methods: []string{"GET"}, PathPrefix: "/api/totals"}
	for _, call := range []struct {
		app, method, path string
		allowed           bool
	}{
		{"checkout", "DELETE", "/any/../thing", true},
		{"checkout-2", "GET", "/", false},
		{"stranger", "POST", "/public/x", true},
		{"stranger", "GET", "/health", false},
		{"stranger", "OPTIONS", "/", false},
		{"reports", "GET", "/api/totals", true},
		{"reports", "GET", "/api/totals?from=/../", true},
		{"reports", "GET", "/api/totals/2024/..x", true},
		{"reports", "POST", "/api/totals", false},
		{"reports", "GET", "/api/totals-admin", false},
		{"reports", "GET", "/API/totals", false},
		{"reports", "GET", "/api/totals/..", false},
		{"reports", "GET", "/api/totals/../admin", false},
		{"reports", "GET", "/api/totals/%2E%2e/admin", false},
		{"reports", "GET", "/api/totals/%252e%252e/admin", false},
		{"reports", "GET", "/api/totals/x%252f..%252f..%252fadmin", false},
		{"reports", "GET", "/api/totals/..;/admin", false},
		{"reports", "GET", "/api/totals/x%2f..%2f..%2fadmin", false},
		{"reports", "GET", `/api/totals/x\..\..\admin`, false},
	} {
		status, body := rawStatus(t, m.as(call.app, payments, call.method, "/"), call.path)
		explained := harness.Contains(body, "allow list", harness.AppID(call.app)) == nil
		if call.allowed && status != http.StatusOK || !call.allowed && (status != http.StatusForbidden || !explained) {
			t.Errorf("%v: got %d %q", call, status, body)
		}
		if call.app == "reports" && totals.Covers(call.method, call.path) != call.allowed {
			t.Errorf("%v: explain would disagree with the sidecar", call)
		}
	}

	t.Run("past an upgrade", func(t *testing.T) { carriesNoRequestInAnUpgrade(t, m, payments, backend) })

	// A refused caller's checks pass, so that it is told why. They show it nothing but the status.
	stranger := m.server.StartProxy("--name", "stranger", "--identity-dir", m.ca.IdentityDir("stranger"))
	harness.Eventually(t, func() error {
		if stranger.Stat(`^cluster\.payments\.health_check\.success$`) == 0 {
			return errors.New("no check has passed")
		}
		return nil
	})
	harness.Must(t, stranger.Get("legacy", "/").HasStatus(http.StatusForbidden))
	check := m.as("stranger", payments, "GET", "/health")
	check.Header = http.Header{"X-Rollcall-Check": {"1"}, "X-Original-Url": {"/admin"}}
	if reply := check.Send(); reply.Status != http.StatusOK || reply.Body != "" || harness.Contains(fmt.Sprint(backend.Received()), "X-Original-Url") == nil {
		t.Errorf("a check got %d %q, or its headers were passed on", reply.Status, reply.Body)
	}

	lease.Cancel()
	m.checkout.WaitHosts("payments")
	harness.Must(t, m.as("stranger", payments, "GET", "/").Send().HasStatus(http.StatusForbidden))
	m.server.WriteConfig("services: {payments: {allow: []}}")
	awaitStatus(t, m.as("checkout", payments, "GET", "/"), http.StatusForbidden)
	m.server.WriteConfig("{}")
	awaitStatus(t, m.as("stranger", payments, "GET", "/"), http.StatusOK)
}

// carriesNoRequestInAnUpgrade follows each offer with a request that the list refuses. The backend accepts no offer.
func carriesNoRequestInAnUpgrade(t *testing.T, m mesh, to *harness.Inbound, backend *harness.Backend) {
	conns := map[string]*tls.Conn{}
	for _, offer := range []string{"websocket", "tcp", "h2c", "websocket, h2c", "tcp\r\nUpgrade: H2C", "\r\nX-Rollcall-Saved-Upgrade: h2c"} {
		conn, err := tls.Dial("tcp", to.MeshAddr, harness.Presenting(m.ca.Issue(harness.AppID("stranger"))))
		harness.Must(t, err)
		harness.Must(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
		fmt.Fprintf(conn, "GET /public HTTP/1.1\r\nHost: payments\r\nConnection: Upgrade\r\nUpgrade: %s\r\n\r\n"+
			"DELETE /hidden HTTP/1.1\r\nHost: payments\r\nConnection: close\r\n\r\n", offer)
		conns[offer] = conn
	}
	for offer, conn := range conns {
		if answer, err := io.ReadAll(conn); len(answer) == 0 {
			t.Errorf("%q got no answer: %v", offer, err)
		}
		conn.Close()
	}
	for _, got := range backend.Received() {
		if got.URI == "/hidden" || strings.Contains(strings.ToLower(fmt.Sprint(got.Header["Upgrade"])), "h2c") {
			t.Errorf("the application got %s %v", got.URI, got.Header)
		}
	}
}

func TestRateLimit(t *testing.T) {
	t.Parallel()
	m := startMesh(t, "services: {search: {allow: [a, b], rate-limit: {requests: 5, per: 1h}}}")
	search := m.protect(harness.Instance{App: "search", Addr: harness.StartBackend(t, "search").Addr})
	want := func(app string, passed int) {
		t.Helper()
		// Each request has a new certificate, as an app's instances have.
		got := 0
		for range 8 {
			if reply := m.as(app, search, "GET", "/").Send(); reply.OK() == nil {
				got++
			} else if app != "refused" {
				harness.Must(t, errors.Join(reply.HasStatus(http.StatusTooManyRequests), harness.Contains(reply.Body, "rate-limit")))
			}
		}
		if got != passed {
			t.Errorf("%d of %s's calls passed, want %d", got, app, passed)
		}
	}
	want("refused", 0)
	want("a", 5)
	want("b", 0)
	m.server.WriteConfig("services: {search: {rate-limit: {requests: 3, per: 1h, each-caller: true}}}")
	awaitStatus(t, m.as("first", search, "GET", "/"), http.StatusOK)
	want("a", 3)
	want("b", 3)
}

func TestARequestThatAnApplicationHasSeenIsNotRepeated(t *testing.T) {
	t.Parallel()
	m := startMesh(t, "services: {orders: {outliers: {server-errors: 0}, retries: {no-response: true, count: 1}}}")
	backend := harness.NewBackend(t, "orders").Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/relayed":
			w.Header().Set("X-Rollcall-Failure", "connect")
			w.WriteHeader(http.StatusServiceUnavailable)
		case "/dropped":
			panic(http.ErrAbortHandler)
		}
	}))
	m.protect(harness.Instance{App: "orders", Addr: backend.Addr})
	m.checkout.WaitRoute("orders")
	for _, call := range []struct {
		method, path string
		arrivals     int
	}{{"POST", "/relayed", 1}, {"POST", "/dropped", 1}, {"GET", "/dropped", 2}} {
		request, before := m.checkout.Request("orders", call.path), len(backend.Received())
		request.Method = call.method
		reply := request.Send()
		if n := len(backend.Received()) - before; n != call.arrivals || reply.Status != http.StatusServiceUnavailable || reply.Header.Get("X-Rollcall-Failure") != "" {
			t.Errorf("%v: arrived %d times, and got %d %v", call, n, reply.Status, reply.Header)
		}
	}
}

package routing

import (
	"bufio"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const signingKey = "a key that only this test signs with"

var (
	base64URL = base64.RawURLEncoding.EncodeToString
	jwks      = `{"keys": [{"kty": "oct", "alg": "HS256", "k": "` + base64URL([]byte(signingKey)) + `"}]}`
)

func bearer(key, issuer, audience string, lasts time.Duration) string {
	claims := fmt.Appendf(nil, `{"iss": %q, "aud": %q, "exp": %d}`, issuer, audience, time.Now().Add(lasts).Unix())
	signed := base64URL([]byte(`{"alg": "HS256"}`)) + "." + base64URL(claims)
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(signed))
	return "Bearer " + signed + "." + base64URL(mac.Sum(nil))
}

func awaitStatus(t *testing.T, request harness.Request, status int) {
	t.Helper()
	harness.Eventually(t, func() error { return request.Send().HasStatus(status) })
}

func TestGatewayChecksTokensOriginsAndRate(t *testing.T) {
	policy := func(keys, more string) string {
		return `
gateways:
  edge:
    jwt: {issuer: us, audiences: [shop], ` + keys + `}
    cors: {origins: ["https://app.test"], methods: [PUT], headers: [Authorization], credentials: true}
    expose:
      - {service: orders, prefix: /open/orders}
      - {service: orders, prefix: /open, public: true, request-headers: {remove: [Cookie]}}
      - {service: orders, prefix: /raw, keep-slashes: true}
    ` + more
	}
	m := startMesh(t, policy("jwks-service: keys", ""))
	orders := m.add("orders", "orders", nil)
	keys := m.serve("keys", "keys", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, jwks) })
	gateway := m.gateway()
	private, good := gateway.Request("any", "/open/orders/1"), bearer(signingKey, "us", "shop", time.Hour)
	awaitStatus(t, withHeader(private, "Authorization", good), http.StatusOK)
	harness.Must(t, equal("token passed on", lastReceived(t, orders).Header.Get("Authorization"), good))
	harness.Must(t, equal("path of the keys", lastReceived(t, keys).URI, "/.well-known/jwks.json"))
	for token, status := range map[string]int{
		"": 401, bearer("another", "us", "shop", time.Hour): 401, bearer(signingKey, "them", "shop", time.Hour): 401,
		bearer(signingKey, "us", "shop", -time.Hour): 401, bearer(signingKey, "us", "mail", time.Hour): 403,
	} {
		wantStatus(t, withHeader(private, "Authorization", token), status)
	}
	for _, path := range []string{"/open//orders/1", "/open/x/../orders/1", "/raw/1", "/raw/1?access_token=" + strings.TrimPrefix(good, "Bearer ")} {
		wantStatus(t, gateway.Request("any", path), http.StatusUnauthorized)
	}
	public := gateway.Request("any", "/open/1")
	wantStatus(t, withHeader(public, "Cookie", "a=b"), http.StatusOK)
	harness.Must(t, equal("cookie", lastReceived(t, orders).Header.Get("Cookie"), ""))

	served := len(orders.Received())
	for origin, allowed := range map[string]string{"https://app.test": "https://app.test", "https://app.test.other.test": ""} {
		preflight := withMethod(withHeader(private, "Origin", origin), http.MethodOptions)
		preflight.Header.Set("Access-Control-Request-Method", "PUT")
		for _, reply := range []harness.Reply{wantStatus(t, preflight, 200), wantStatus(t, withHeader(private, "Origin", origin), 401)} {
			harness.Must(t, equal("allowed origin", reply.Header.Get("Access-Control-Allow-Origin"), allowed))
		}
	}
	wantStatus(t, withMethod(private, http.MethodOptions), http.StatusUnauthorized)
	harness.Must(t, equal("requests served", len(orders.Received()), served))

	keys.Close()
	m.WriteConfig(policy("jwks-file: "+harness.WriteFile(t, "keys.json", jwks), "rate-limit: {per-second: 1, burst: 2}"))
	public.Client = newConnections()
	awaitStatus(t, public, http.StatusTooManyRequests)
	private.Client = public.Client
	awaitStatus(t, withHeader(private, "Authorization", good), http.StatusOK)
}

func newConnections() *http.Client {
	client := harness.NewClient(nil)
	client.Transport.(*http.Transport).DisableKeepAlives = true
	return client
}

const filterSecret = "hunter2"

// authzFilter asks the service authz, and gives it a secret. Envoy rejects it if the timeout is not a duration.
func authzFilter(timeout string) string {
	return `{name: authz, type: envoy.extensions.filters.http.ext_authz.v3.ExtAuthz, services: [Authz], config: {http_service: {
  server_uri: {uri: "http://authz", cluster: authz, timeout: ` + timeout + `},
  authorization_request: {headers_to_add: [{key: x-key, value: ` + filterSecret + `}]}}}}`
}

func startAuthz(m mesh) {
	m.serve("authz", "authz", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "yes" || r.Header.Get("X-Key") != filterSecret {
			w.WriteHeader(http.StatusForbidden)
		}
	})
}

func TestSidecarGroupRunsItsOwnFilter(t *testing.T) {
	policy := func(filter string) string {
		return "sidecars: {guarded: {services: [orders], filters: [" + filter + "]}}"
	}
	m := startMesh(t, policy(authzFilter("10s")+", {name: buffer, type: envoy.extensions.filters.http.buffer.v3.Buffer, config: {max_request_bytes: 10}}"))
	m.add("orders", "orders", nil)
	startAuthz(m)
	proxy := m.proxy("--name", "guarded")
	proxy.ExpectRejections()
	works := func() {
		request := proxy.Request("orders", "/")
		request.Client = newConnections()
		wantStatus(t, request, http.StatusForbidden)
		wantStatus(t, withHeader(request, "Authorization", "yes"), http.StatusOK)
	}
	works()

	tunnel, err := net.Dial("tcp", proxy.Addr)
	harness.Must(t, err)
	defer tunnel.Close()
	harness.Must(t, tunnel.SetDeadline(time.Now().Add(harness.Patience)))
	replies := bufio.NewReader(tunnel)
	for _, exchange := range []struct {
		request string
		status  int
	}{{"CONNECT orders:80 HTTP/1.1", http.StatusOK}, {"GET / HTTP/1.1", http.StatusForbidden}} {
		fmt.Fprint(tunnel, exchange.request, "\r\nHost: orders:80\r\n\r\n")
		reply, err := http.ReadResponse(replies, &http.Request{Method: http.MethodHead})
		harness.Must(t, err)
		harness.Must(t, reply.Body.Close())
		harness.Must(t, equal(exchange.request, reply.StatusCode, exchange.status))
	}

	m.WriteConfig(policy("{name: odd, type: no.such.Filter}"))
	harness.Eventually(t, func() error { return harness.Contains(m.Log(), "a proxy rejected an update", "no.such.Filter") })
	works()

	misspelt := policy("{name: rbac, type: envoy.extensions.filters.http.rbac.v3.RBAC, config: {rule: {}}}")
	harness.Expect(t, harness.Rollcall(t, "check", harness.WriteFile(t, "policy.yaml", misspelt)), 1, "config.rule: is not a field")
}

func TestGatewayNeverServesWithoutItsAuthorizationFilter(t *testing.T) {
	policy := func(filter string) string {
		return "gateways: {edge: {expose: [{service: orders}], filters: [" + filter + "]}}"
	}
	m := startMesh(t, policy(""))
	m.add("orders", "orders", nil)
	startAuthz(m)
	gateway := m.gateway()
	gateway.ExpectRejections()
	anonymous := gateway.Request("any", "/orders/")
	anonymous.Client = newConnections()
	allowed := withHeader(anonymous, "Authorization", "yes")
	reject := func(filter string) {
		t.Helper()
		const line = "a proxy rejected an update"
		before := strings.Count(m.Log(), line)
		m.WriteConfig(policy(filter))
		harness.Eventually(t, func() error { return equal("rejected", strings.Count(m.Log(), line) > before, true) })
	}

	t.Log("A bad filter that does not authorize takes nothing down.")
	reject("{name: buffer, type: envoy.extensions.filters.http.buffer.v3.Buffer}")
	harness.Consistently(t, 300*time.Millisecond, func() error { return anonymous.Send().OK() })

	t.Log("The listener that lacks a rejected authorization filter refuses requests, until the policy is put back.")
	reject(authzFilter("soon"))
	awaitStatus(t, anonymous, http.StatusServiceUnavailable)
	m.WriteConfig(policy(""))
	awaitStatus(t, anonymous, http.StatusOK)

	t.Log("So does it if the filter arrives while Rollcall is down.")
	m.Stop()
	m.WriteConfig(policy(authzFilter("soon"))).Start()
	awaitStatus(t, anonymous, http.StatusServiceUnavailable)
	m.WriteConfig(policy(""))
	awaitStatus(t, anonymous, http.StatusOK)

	t.Log("A connection that was open before the filter gets no further.")
	open := anonymous
	open.Client = harness.NewClient(nil)
	wantStatus(t, open, http.StatusOK)
	m.WriteConfig(policy(authzFilter("10s")))
	awaitStatus(t, anonymous, http.StatusForbidden)
	harness.Eventually(t, func() error { return equal("served on the old connection", open.Send().OK() == nil, false) })
	wantStatus(t, allowed, http.StatusOK)

	t.Log("A bad edit leaves the filter's last good version in force.")
	reject(authzFilter(filterSecret))
	harness.Consistently(t, 300*time.Millisecond, func() error { return allowed.Send().OK() })
	wantStatus(t, anonymous, http.StatusForbidden)

	harness.Must(t, harness.Contains(gateway.Log(), filterSecret)) // so Envoy's reasons do quote it
	events := harness.Succeed(t, "events", "--server", m.URL)
	harness.Must(t, harness.Contains(events, "filters.0.config"))
	if shown := m.Log() + events + harness.Succeed(t, "proxies", "--server", m.URL); strings.Contains(shown, filterSecret) {
		t.Errorf("a secret is shown:\n%s", shown)
	}
}

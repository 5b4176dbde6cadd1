package routing

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func (m mesh) gateway() *harness.Envoy {
	m.t.Helper()
	return harness.StartEnvoy(m.t, harness.EnvoyOptions{File: "gateway.yaml", XDS: []string{m.XDSAddr}})
}

func TestGatewayExposesOnlyWhatIsListed(t *testing.T) {
	m := startMesh(t, `
services:
  orders:
    subsets: {next: {version: v2}, current: {version: v1}}
    routes: [{path-prefix: /beta/, to: next}, {to: current}]
gateways:
  edge:
    expose:
      - service: ORDERS
      - {service: shop, hosts: [Shop.example.com, "*.shops.example.com"]}
      - {service: admin, prefix: /api/admin, keep-prefix: true, actuator: true}
`)
	backends := map[string]instance{
		"orders":      m.add("orders", "orders", metadata{"version": "v1"}),
		"orders-next": m.add("orders", "orders-next", metadata{"version": "v2"}),
		"shop":        m.add("shop", "shop", nil),
		"admin":       m.add("admin", "admin", nil),
	}
	secret := m.add("secret", "secret", nil)
	gateway := m.gateway()
	harness.Must(t, hasClusters(gateway, "admin", "orders", "orders/current", "orders/next", "shop"))

	for _, test := range []struct{ host, path, backend, arrives, prefix string }{
		{"any", "/orders/1?a=b", "orders", "/1?a=b", "/orders"},
		{"any", "/orders", "orders", "/", "/orders"},
		{"any", "/orders?a=b", "orders", "/?a=b", "/orders"},
		{"any", "/orders/beta/1", "orders-next", "/beta/1", "/orders"},
		{"any", "/orders/actuators", "orders", "/actuators", "/orders"},
		{"any", "/orders/x?next=/actuator", "orders", "/x?next=/actuator", "/orders"},
		{"SHOP.example.com:8443", "/cart", "shop", "/cart", ""},
		{"a.shops.example.com", "/", "shop", "/", ""},
		{"shop.example.com", "/orders/1", "orders", "/1", "/orders"},
		{"shop.example.com", "/api/admin/actuator/health", "admin", "/api/admin/actuator/health", ""},
	} {
		request := gateway.Request(test.host, test.path)
		request.Header = http.Header{"X-Forwarded-Prefix": {"/mine"}, "X-Forwarded-Host": {"mine"}, "Forwarded": {"host=mine"}}
		reply := wantStatus(t, request, http.StatusOK)
		got := lastReceived(t, backends[reply.Backend()])
		if reply.Backend() != test.backend || got.URI != test.arrives || got.Header.Get("X-Forwarded-Prefix") != test.prefix ||
			got.Header.Get("X-Forwarded-Host") != test.host || got.Header.Get("Forwarded") != "" {
			t.Errorf("%s%s reached %s as %+v", test.host, test.path, reply.Backend(), got)
		}
	}

	for _, target := range []string{
		"secret/", "any/secret/", "orders/", "any/ordersx", "any/api/administer",
		"shop.example.com/actuator", "shop.example.com/context/actuator/env",
		"any/orders/actuator", "any/orders/actuator/", "any/orders/actuator?a=b", "any/orders/ACTUATOR/env",
		"any/orders//actuator/env", "any/orders/%61ctuator/env", "any/orders/x/../actuator/env",
		"any/orders/actuator;a=%ff/env", "any/orders/x/..;/actuator/env", "any/api/admin/../../orders/actuator",
		"any/api/admin/..;/private", "any/api/admin/%2e%2E;x/private",
	} {
		host, path, _ := strings.Cut(target, "/")
		wantStatus(t, gateway.Request(host, "/"+path), http.StatusNotFound)
	}
	wantStatus(t, gateway.Request("any", "/orders/x%2F..%2Factuator/env"), http.StatusBadRequest)
	harness.Must(t, equal("requests to the unlisted service", len(secret.Received()), 0))
}

func TestOneExposureKeepsItsSlashes(t *testing.T) {
	m := startMesh(t, `
gateways:
  edge:
    expose:
      - {service: repos, prefix: /api/, keep-slashes: true}
      - {service: orders, prefix: /api/orders/}
      - {service: orders, prefix: /shop/v1/}
`)
	backends := map[string]instance{"repos": m.add("repos", "repos", nil), "orders": m.add("orders", "orders", nil)}
	gateway := m.gateway()
	for path, want := range map[string]string{
		"/api/group%2Fproject//a%5cb?c=//": "repos /group%2Fproject//a%5cb?c=//",
		"/api/orders/a//b?c=//%2F":         "orders /a/b?c=//%2F",
		"//shop//v1/a":                     "orders /a",
	} {
		backend := wantStatus(t, gateway.Request("any", path), http.StatusOK).Backend()
		harness.Must(t, equal(path, backend+" "+lastReceived(t, backends[backend]).URI, want))
	}
	for status, paths := range map[int][]string{
		http.StatusBadRequest: {"/api/orders/a%2Fb", "/api/orders/a%5Cb", "/shop%2Fv1/a", "/api/a%2Factuator", "/api/a%2F..%2Fb", "/api/%2e%2e%5Cb"},
		http.StatusNotFound:   {"/api//actuator/env", "/api/..;/b", "//api/orders//actuator"},
	} {
		for _, path := range paths {
			wantStatus(t, gateway.Request("any", path), status)
		}
	}
}

func TestGatewayForwardsThePortThatTheCallerUsed(t *testing.T) {
	m := startMesh(t, "gateways: {edge: {expose: [{service: orders}]}}")
	orders, gateway := m.add("orders", "orders-1", nil), m.gateway()
	for host, want := range map[string]string{"a.test:8443": "[8443]", "[::1]:81": "[81]", "a.test": "[]", "[::1]": "[]"} {
		wantStatus(t, withHeader(gateway.Request(host, "/orders/"), "X-Forwarded-Port", "1"), http.StatusOK)
		harness.Must(t, equal("port for "+host, fmt.Sprint(lastReceived(t, orders).Header.Values("X-Forwarded-Port")), want))
	}
}

func TestGatewayBelievesOnlyTrustedProxies(t *testing.T) {
	m := startMesh(t, "gateways: {edge: {expose: [{service: orders}]}}")
	orders := m.add("orders", "orders-1", nil)
	request := m.gateway().Request("any", "/orders/")
	request.Header = http.Header{"X-Forwarded-Proto": {"https"}, "Connection": {"close"}}
	scheme := func() string {
		wantStatus(t, request, http.StatusOK)
		return lastReceived(t, orders).Header.Get("X-Forwarded-Proto")
	}
	harness.Must(t, equal("scheme", scheme(), "http"))
	m.WriteConfig("gateways: {edge: {expose: [{service: orders}], trusted-proxies: 1}}")
	harness.Eventually(t, func() error { return equal("scheme", scheme(), "https") })
}

func TestGatewayServesTLS(t *testing.T) {
	ca := harness.NewAuthority(t, "ca")
	cert, key := pemFiles(t, ca.Issue("127.0.0.1"))
	policy := fmt.Sprintf("gateways: {edge: {expose: [{service: orders}], tls: {cert-file: %q, key-file: %q", cert, key)
	m := startMesh(t, policy+"}}}")
	m.serve("orders", "orders-1", func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Proto, " ", r.Header.Get("X-Forwarded-Proto"))
	})
	url := "https://" + m.gateway().Addr + "/orders/"
	call := func(own ...harness.KeyPair) harness.Reply {
		client := harness.NewClient(ca.ClientConfig(own...))
		defer client.CloseIdleConnections()
		client.Transport.(*http.Transport).ForceAttemptHTTP2 = true
		return harness.Request{URL: url, Client: client}.Send()
	}
	reply := call()
	harness.Must(t, reply.OK())
	harness.Must(t, equal("what the service saw of an HTTP/2 call", reply.Body, "HTTP/1.1 https"))

	m.WriteConfig(policy + fmt.Sprintf(", client-ca-file: %q}}}", harness.WriteFile(t, "ca.pem", ca.Cert)))
	harness.Eventually(t, func() error { return equal("refused with no certificate", call().Err != nil, true) })
	harness.Must(t, call(ca.Issue("caller")).OK())
}

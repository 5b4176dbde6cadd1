package routing

import (
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// hasClusters returns nil if the proxy holds exactly these clusters of services.
func hasClusters(envoy *harness.Envoy, names ...string) error {
	clusters, err := envoy.Clusters()
	for _, own := range []string{"Rollcall", "Self", "Passthrough"} {
		delete(clusters, own)
	}
	if got := slices.Sorted(maps.Keys(clusters)); err == nil && !slices.Equal(got, names) {
		return fmt.Errorf("clusters are %v, want %v", got, names)
	}
	return err
}

// Tomcat answers 400 to such a Host.
func TestANameThatIsNoValidHostIsReplacedByTheInstances(t *testing.T) {
	m := startMesh(t, "services: {with_policy: {}, with-policy: {}}")
	backend := m.register(harness.StartBackend(t, "all"), harness.Instance{App: "all", VIP: "a_b,a-.b,-a,a-,a-b.c,with_policy,with-policy"})
	envoy := m.proxy()
	for _, host := range []string{"a_b", "A_B:80", "a-.b", "-a", "a-:80", "with_policy", "a-b.c", "with-policy:80"} {
		wantStatus(t, envoy.Request(host, "/"), http.StatusOK)
		want := backend.Addr
		if host == "a-b.c" || host == "with-policy:80" {
			want = host
		}
		harness.Must(t, equal("Host for "+host, lastReceived(t, backend).Host, want))
	}
}

func TestHostNamesTheServiceHoweverItIsWritten(t *testing.T) {
	m := startMesh(t, "services: {Billing2: {balancing: random}}")
	m.add("orders2", "orders-1", nil)
	m.add("billing2", "billing-1", nil)
	envoy := m.proxy()

	for _, host := range []string{"%s2", "%s2:80", "%s2.", "%s2.:8080"} {
		for _, service := range []string{"orders", "ORDERS", "billing", "Billing"} {
			reply := wantStatus(t, envoy.Request(fmt.Sprintf(host, service), "/"), http.StatusOK)
			if want := strings.ToLower(service) + "-1"; reply.Backend() != want {
				t.Errorf("%s went to %s", fmt.Sprintf(host, service), reply.Backend())
			}
		}
	}
	for _, host := range []string{"orders", "Rollcall", "orders2+grpc", "[::1]:80", envoy.Addr} {
		if reply := wantStatus(t, envoy.Request(host, "/"), http.StatusNotFound); !strings.Contains(reply.Body, "no such service is registered") {
			t.Errorf("%s: body is %q", host, reply.Body)
		}
	}

	viaProxy := &http.Client{Transport: &http.Transport{Proxy: http.ProxyURL(&url.URL{Scheme: "http", Host: envoy.Addr})}}
	defer viaProxy.CloseIdleConnections()
	wantAnswers(t, harness.Request{URL: "http://ORDERS2:8080/a?b=c", Client: viaProxy}, "orders-1")
}

func TestANewServiceChangesNoRouteOrListener(t *testing.T) {
	m := startMesh(t, "{}")
	envoy := m.proxy()
	const reloads = `rds\..*config_reload$|listener_modified`
	before := envoy.Stat(reloads)
	m.add("orders", "orders-1", nil)
	envoy.WaitRoute("orders")
	if after := envoy.Stat(reloads); before == 0 || after != before {
		t.Errorf("routes and listeners were loaded %d times before and %d after", before, after)
	}
}

func TestConventionsNeedNoPolicy(t *testing.T) {
	m := startMesh(t, "{}")
	m.add("orders", "light", metadata{"weight": "0"})
	m.add("orders", "heavy", metadata{"weight": "4"})
	six := harness.NewBackend(t, "six")
	_, port, _ := net.SplitHostPort(six.Addr)
	six.Addr = net.JoinHostPort("::1", port)
	m.register(six.Serve(nil), harness.Instance{App: "modern"})
	envoy := m.proxy()

	wantShare(t, envoy.Request("orders", "/").Repeat(100), "heavy", 78, 82)
	wantAnswers(t, envoy.Request("modern", "/"), "six")
}

func TestSidecarHoldsOnlyItsDeclaredServices(t *testing.T) {
	m := startMesh(t, "sidecars: {Checkout: {services: [Orders]}}")
	m.add("orders", "orders-1", nil)
	m.add("billing", "billing-1", nil)
	byPolicy, byNode := m.proxy("--name", "checkout"), m.proxy("--services", "BILLING,later", "--state-of-the-world")

	harness.Must(t, errors.Join(hasClusters(byPolicy, "orders"), hasClusters(byNode, "billing")))
	wantAnswers(t, byPolicy.Request("orders", "/"), "orders-1")
	if reply := wantStatus(t, byPolicy.Request("billing", "/"), http.StatusNotFound); !strings.Contains(reply.Body, "declared") {
		t.Errorf("body is %q", reply.Body)
	}

	m.add("later", "later-1", nil)
	byNode.WaitRoute("later")
	m.WriteConfig("sidecars: {checkout: {services: [billing]}}")
	byPolicy.WaitRoute("billing")
	harness.Eventually(t, func() error { return hasClusters(byPolicy, "billing") })
}

func TestSidecarMovesToTheNextServer(t *testing.T) {
	first := startMesh(t, "{}")
	second := mesh{harness.StartServer(t), t}
	servers := map[string]mesh{"first": first, "second": second}
	for name, m := range servers {
		m.add("orders", name, nil)
	}
	envoy := second.proxy("--xds-addr", harness.FreeAddr(t), "--xds-addr", first.XDSAddr)

	using := wantStatus(t, envoy.Request("orders", "/"), http.StatusOK).Backend()
	servers[using].Kill()
	delete(servers, using)
	awaitAnswers(t, envoy.Request("orders", "/"), slices.Collect(maps.Keys(servers))...)
}

func TestStaticEndpointsAndHostNames(t *testing.T) {
	byIP, byName := harness.StartBackend(t, "by-ip"), harness.StartBackend(t, "by-name")
	_, port := harness.SplitAddr(t, byName.Addr)
	m := startMesh(t, fmt.Sprintf(`
services:
  legacy:
    endpoints: [{address: %q}, {address: "localhost:%d"}]
  orders:
    address: host-name
`, byIP.Addr, port))
	m.add("legacy", "impostor", nil)
	m.register(harness.StartBackend(t, "orders-1"), harness.Instance{App: "orders", Fields: harness.Object{"ipAddr": "0.0.0.0", "hostName": "localhost"}})
	envoy := m.proxy()

	wantAnswers(t, envoy.Request("legacy", "/"), "by-ip", "by-name")
	wantAnswers(t, envoy.Request("orders", "/"), "orders-1")
}

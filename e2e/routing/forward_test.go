package routing

import (
	"bufio"
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Every host that could pass through here is localhost or a loopback address, so that no name reaches a resolver.

// proxied returns a request that uses the sidecar as its proxy.
func proxied(envoy *harness.Envoy, target string, config *tls.Config) harness.Request {
	client := harness.NewClient(config)
	client.Transport.(*http.Transport).Proxy = http.ProxyURL(&url.URL{Scheme: "http", Host: envoy.Addr})
	return harness.Request{URL: target, Client: client}
}

// wire is a connection on which a test spells its own requests.
type wire struct {
	net.Conn
	replies *bufio.Reader
}

func dialProxy(t *testing.T, envoy *harness.Envoy) wire {
	t.Helper()
	conn, err := net.Dial("tcp", envoy.Addr)
	harness.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	harness.Must(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	return wire{conn, bufio.NewReader(conn)}
}

func (w wire) send(method, target, host string, headers ...string) harness.Reply {
	fmt.Fprintf(w, "%s %s HTTP/1.1\r\n%s\r\n\r\n", method, target, strings.Join(append(headers, "Host: "+host), "\r\n"))
	response, err := http.ReadResponse(w.replies, nil)
	if err != nil {
		return harness.Reply{Err: err}
	}
	if method == http.MethodConnect && response.StatusCode == http.StatusOK {
		return harness.Reply{Status: http.StatusOK}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return harness.Reply{Status: response.StatusCode, Header: response.Header, Body: string(body), Err: err}
}

func (w wire) connect(authority string) harness.Reply {
	return w.send(http.MethodConnect, authority, authority)
}

// reaches returns nil if a backend answers for the authority, or with "" if the sidecar's 404 does, both when it is
// asked for a URL and through a tunnel.
func reaches(t *testing.T, envoy *harness.Envoy, authority, backend string) error {
	t.Helper()
	plain, tunnel := dialProxy(t, envoy), dialProxy(t, envoy)
	defer plain.Close()
	defer tunnel.Close()
	tunnelled := tunnel.connect(authority)
	if tunnelled.Status == http.StatusOK {
		tunnelled = tunnel.send(http.MethodGet, "/", authority)
	}
	for way, reply := range map[string]harness.Reply{"URL": plain.send(http.MethodGet, "http://"+authority+"/", authority), "tunnel": tunnelled} {
		refused := reply.Status == http.StatusNotFound && strings.HasPrefix(reply.Body, "no such service is registered")
		if reply.Backend() != backend || refused != (backend == "") {
			return fmt.Errorf("%s by %s: got %+v, want %s", authority, way, reply, cmp.Or(backend, "the sidecar's 404"))
		}
	}
	return nil
}

func at(t *testing.T, host, addr string) string {
	t.Helper()
	_, port := harness.SplitAddr(t, addr)
	return fmt.Sprintf("%s:%d", host, port)
}

func TestATunnelToAServiceIsBalancedByRequest(t *testing.T) {
	m := startMesh(t, "services: {billing: {}}")
	dying := m.register(harness.StartBackend(t, "a"), harness.Instance{App: "orders", VIP: "orders,billing"})
	m.register(harness.StartBackend(t, "b"), harness.Instance{App: "orders", VIP: "orders,billing"})
	envoy := m.proxy()
	harness.Must(t, dialProxy(t, envoy).connect("orders:443").HasStatus(http.StatusNotFound))
	harness.Must(t, reaches(t, envoy, "nowhere:80", ""))

	tunnels := map[string]wire{"orders": dialProxy(t, envoy), "billing": dialProxy(t, envoy)}
	answers := func(service string) map[string]int {
		counts := map[string]int{}
		for range 60 {
			reply := tunnels[service].send(http.MethodPost, "/", service)
			harness.Must(t, reply.OK())
			counts[reply.Backend()]++
		}
		return counts
	}
	for service, tunnel := range tunnels {
		harness.Must(t, tunnel.connect(service+":80").OK())
		harness.Must(t, equal("instances reached in one tunnel", len(answers(service)), 2))
	}
	dying.Close()
	for service := range tunnels {
		harness.Must(t, equal("answers from the survivor", answers(service)["b"], 60))
	}
}

func TestHostsOutsideTheMeshPassThrough(t *testing.T) {
	m := startMesh(t, "defaults: {timeouts: {request: 1ms}, sticky: {cookie: instance}}")
	outside := harness.StartBackend(t, "outside")
	secure := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer secure.Close()
	for _, envoy := range []*harness.Envoy{m.proxy(), m.proxy("--on-demand"), m.proxy("--state-of-the-world", "--services", "orders")} {
		harness.Must(t, reaches(t, envoy, outside.Addr, "outside"))
		harness.Must(t, reaches(t, envoy, at(t, "LocalHost", outside.Addr), "outside"))
		wantStatus(t, proxied(envoy, m.EurekaURL()+"apps", nil), http.StatusOK)
		wantStatus(t, proxied(envoy, secure.URL, secure.Client().Transport.(*http.Transport).TLSClientConfig), http.StatusOK)

		reply := wantStatus(t, proxied(envoy, "http://"+outside.Addr+"/?delay=20ms", nil), http.StatusOK)
		harness.Must(t, equal("cookie from the services' policy", reply.Header.Get("Set-Cookie"), ""))
		harness.Must(t, equal("Host", lastReceived(t, instance{Backend: outside}).Host, outside.Addr))

		before := len(outside.Received())
		if reply := dialProxy(t, envoy).send(http.MethodGet, "https://"+outside.Addr+"/", outside.Addr); reply.Status/100 != 4 {
			t.Errorf("an https URL outside a tunnel got %+v", reply)
		}
		harness.Must(t, equal("https requests sent in the clear", len(outside.Received()), before))
	}
}

func TestPassthroughMakesNoOpenProxy(t *testing.T) {
	m := startMesh(t, "gateways: {edge: {expose: [{service: front, prefix: /}]}}")
	outside, envoy := harness.StartBackend(t, "outside"), m.proxy()
	harness.Must(t, reaches(t, envoy, outside.Addr, "outside"))
	before := len(outside.Received())

	_, admin := harness.SplitAddr(t, envoy.AdminAddr)
	for _, host := range []string{"127.0.0.1", "localhost", "LOCALHOST", "[::ffff:127.0.0.1]", "[::ffff:7f00:1]"} {
		harness.Must(t, reaches(t, envoy, at(t, host, envoy.AdminAddr), ""))
		harness.Must(t, reaches(t, envoy, at(t, host, envoy.Addr), ""))
	}
	for _, port := range []string{fmt.Sprint("0", admin), fmt.Sprint("+", admin), fmt.Sprint(admin + 1<<16), fmt.Sprint(admin + 1<<32)} {
		authority := "127.0.0.1:" + port
		for _, reply := range []harness.Reply{dialProxy(t, envoy).connect(authority), dialProxy(t, envoy).send(http.MethodGet, "http://"+authority+"/ready", authority)} {
			if reply.Status/100 != 4 {
				t.Errorf("%s got %+v", authority, reply)
			}
		}
	}

	// A Host alone is not enough, so a gateway cannot be led through a sidecar that is registered as an instance.
	harness.Must(t, dialProxy(t, envoy).send(http.MethodGet, "/", outside.Addr, "x-rollcall-target: HTTP/1.1 http").HasStatus(http.StatusNotFound))
	m.Eureka().Register(harness.Instance{App: "front", Addr: envoy.Addr})
	gateway := harness.StartEnvoy(t, harness.EnvoyOptions{Bootstrap: bootstrap(t, "--role", "gateway", "--name", "edge", "--xds-addr", m.XDSAddr)})
	harness.Must(t, dialProxy(t, gateway).send(http.MethodGet, "http://"+outside.Addr+"/", outside.Addr).HasStatus(http.StatusNotFound))
	if reply := dialProxy(t, gateway).connect(outside.Addr); reply.Status/100 != 4 {
		t.Errorf("a CONNECT to a gateway got %+v", reply)
	}

	// A bootstrap that does not say where its admin port is still has tunnels to services.
	m.add("orders", "orders-1", nil)
	unsaid := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{m.XDSAddr}, Edit: func(root harness.Object) {
		delete(harness.Dig(root, "node", "metadata"), "envoy.admin-port")
	}})
	harness.Must(t, reaches(t, unsaid, "orders:80", "orders-1"))
	harness.Must(t, reaches(t, unsaid, outside.Addr, ""))
	harness.Must(t, equal("requests that got out", len(outside.Received()), before))
}

func TestPolicyNarrowsPassthrough(t *testing.T) {
	m := startMesh(t, "passthrough: {only: [LocalHost, '*.example']}\nsidecars: {closed: {passthrough: {only: []}}, open: {passthrough: {only: ['*']}}}")
	outside := harness.StartBackend(t, "outside")
	for name, want := range map[string][2]string{"other": {"outside", ""}, "closed": {"", ""}, "open": {"outside", "outside"}} {
		envoy := m.proxy("--name", name)
		harness.Must(t, reaches(t, envoy, at(t, "localhost", outside.Addr), want[0]))
		harness.Must(t, reaches(t, envoy, outside.Addr, want[1]))
	}
}

func TestAServicesNameNeverPassesThrough(t *testing.T) {
	m := startMesh(t, "sidecars: {others: {services: [localhost]}}")
	outside := harness.StartBackend(t, "outside")
	all, onDemand, listed := m.proxy(), m.proxy("--on-demand"), m.proxy("--services", "orders")
	for _, envoy := range []*harness.Envoy{all, onDemand, listed} {
		harness.Must(t, reaches(t, envoy, at(t, "localhost", outside.Addr), ""))
		harness.Must(t, reaches(t, envoy, outside.Addr, "outside"))
	}

	const tables = `rds\.sidecar\.update_success$`
	before := all.Stat(tables)
	inside := m.add("127.0.0.1", "inside", nil) // a name with dots, like orders.example.com
	for envoy, want := range map[*harness.Envoy]string{all: "inside", onDemand: "inside", listed: ""} {
		harness.Eventually(t, func() error { return reaches(t, envoy, outside.Addr, want) })
	}
	harness.Must(t, equal("tables sent to a sidecar that holds every service", all.Stat(tables), before))

	inside.lease.Cancel()
	all.WaitHosts("127.0.0.1")
	onDemand.WaitHosts("127.0.0.1")
	wantStatus(t, proxied(all, "http://"+outside.Addr, nil), http.StatusServiceUnavailable)
	wantStatus(t, proxied(onDemand, "http://"+outside.Addr, nil), http.StatusServiceUnavailable)
	harness.Must(t, reaches(t, listed, outside.Addr, ""))
}

func TestAnUnknownNameOnDemandNeverWaits(t *testing.T) {
	m := startMesh(t, "{}")
	envoy := m.proxy("--on-demand")
	for _, host := range []string{"later", "later", "other", "[::1]", "[::1]", "later"} {
		began := time.Now()
		harness.Must(t, harness.Contains(wantStatus(t, envoy.Request(host, "/"), http.StatusNotFound).Body, "no such service is registered"))
		if took := time.Since(began); took > 4*time.Second {
			t.Errorf("%s waited %v, as for Envoy's timeout", host, took)
		}
	}
	m.add("later", "later-1", nil)
	envoy.WaitRoute("later")
}

func TestAServiceOutsideTheRegistryGetsItsOwnHostAndSNI(t *testing.T) {
	authority := harness.NewAuthority(t, "outside")
	pair := authority.Issue("localhost")
	certificate, err := tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
	harness.Must(t, err)
	secure := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Host, " ", r.TLS.ServerName) }))
	secure.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	secure.StartTLS()
	defer secure.Close()
	plain := instance{Backend: harness.StartBackend(t, "plain")}
	named := at(t, "localhost", plain.Addr)
	m := startMesh(t, fmt.Sprintf(`services:
  stripe: {endpoints: [{address: '%s', tls: true}], tls: {ca-file: '%s'}}
  named: {endpoints: [{address: '%[3]s'}]}
  kept: {endpoints: [{address: '%[3]s'}], host-header: caller}
  numbered: {endpoints: [{address: '%[4]s'}]}
  asked: {endpoints: [{address: '%[4]s'}], host-header: instance}
gateways:
  edge: {expose: [{service: stripe}, {service: named}, {service: kept}, {service: numbered}, {service: asked}]}
`, at(t, "localhost", secure.Listener.Addr().String()), harness.WriteFile(t, "ca.pem", authority.Cert), named, plain.Addr))
	gateway := m.gateway()
	for _, envoy := range []*harness.Envoy{m.proxy(), gateway} {
		harness.Must(t, equal("Host and SNI", wantStatus(t, envoy.Request("stripe", "/stripe/"), http.StatusOK).Body, "localhost localhost"))
		for service, want := range map[string]string{"named": named, "kept": "kept", "numbered": "numbered", "asked": plain.Addr} {
			wantStatus(t, envoy.Request(service, "/"+service+"/"), http.StatusOK)
			harness.Must(t, equal("Host for "+service, lastReceived(t, plain).Host, want))
		}
	}
	wantStatus(t, gateway.Request("shop.test", "/named/"), http.StatusOK)
	harness.Must(t, equal("the caller's Host", lastReceived(t, plain).Header.Get("X-Forwarded-Host"), "shop.test"))
}

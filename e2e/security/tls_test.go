package security_test

import (
	"crypto/tls"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const (
	cartIdentity  = "spiffe://mesh.test/cart"
	proxyIdentity = "spiffe://mesh.test/proxy/1"
	serverName    = "rollcall.test"
)

// secured is a server with mutual TLS on both ports, all of whose files are in one volume.
type secured struct {
	*harness.Server
	*volume
	authority     *harness.Authority
	cart, proxies credential
}

func startSecured(t *testing.T, others ...credential) secured {
	s := secured{
		authority: harness.NewAuthority(t, "first"),
		cart:      newCredential(t, "cart", "--role", "read,register", "--certificate", cartIdentity),
		proxies:   newCredential(t, "proxies", "--role", "read", "--certificate", "spiffe://mesh.test/proxy/*"),
	}
	pair := s.authority.Issue("127.0.0.1", serverName)
	s.volume = newVolume(t, map[string]string{
		"tls.crt": pair.Cert, "tls.key": pair.Key, "ca.crt": s.authority.Cert, "rollcall.yaml": configOf(append(others, s.cart, s.proxies)...),
	})
	s.Server = harness.NewServer(t, "--config", s.path("rollcall.yaml"))
	for _, flag := range []string{"--tls", "--xds-tls"} {
		s.Args = append(s.Args, flag+"-cert", s.path("tls.crt"), flag+"-key", s.path("tls.key"), flag+"-client-ca", s.path("ca.crt"))
	}
	s.URL, s.Client = "https://"+s.EurekaAddr, harness.NewClient(s.authority.ClientConfig())
	s.Start()
	return s
}

func (s secured) eurekaWith(config *tls.Config) *harness.Eureka {
	client := s.Eureka()
	client.Client = harness.NewClient(config)
	return client
}

func TestCertificatesIdentifyCallers(t *testing.T) {
	t.Parallel()
	reader := newCredential(t, "reader", "--role", "read")
	s := startSecured(t, reader)
	for what, c := range map[string]struct {
		config *tls.Config
		caller credential
		// read and register are 0 where the handshake fails.
		read, register int
		xds            codes.Code
	}{
		"a listed identity":    {s.authority.ClientConfig(s.authority.Issue(cartIdentity)), credential{}, 200, 204, codes.OK},
		"a pattern":            {s.authority.ClientConfig(s.authority.Issue(proxyIdentity)), credential{}, 200, 403, codes.OK},
		"a token":              {s.authority.ClientConfig(), reader, 200, 403, codes.OK},
		"an unlisted identity": {s.authority.ClientConfig(s.authority.Issue("spiffe://mesh.test/other")), credential{}, 401, 401, codes.Unauthenticated},
		"nothing":              {s.authority.ClientConfig(), credential{}, 401, 401, codes.Unauthenticated},
		"another authority":    {s.authority.ClientConfig(harness.NewAuthority(t, "first").Issue(cartIdentity)), credential{}, 0, 0, codes.Unavailable},
	} {
		client := s.eurekaWith(c.config)
		client.Header = c.caller.header()
		expect(t, what+" reading", client.Do("GET", "apps", ""), c.read)
		expect(t, what+" registering", client.Post(harness.Instance{App: "cart", Addr: nowhere}), c.register)
		if _, err := subscribe(c.caller.context(t), dial(t, s.Server, c.config)); status.Code(err) != c.xds {
			t.Errorf("%s on xDS: got %v, want %v", what, err, c.xds)
		}
	}
	onlyHTTP2 := &http.Transport{TLSClientConfig: s.authority.ClientConfig(s.authority.Issue(cartIdentity)), Protocols: new(http.Protocols)}
	onlyHTTP2.Protocols.SetHTTP2(true)
	expect(t, "HTTP/2", harness.Request{URL: s.URL + "/eureka/apps", Client: &http.Client{Transport: onlyHTTP2}}.Send(), http.StatusOK)
	expect(t, "plain HTTP", harness.Request{URL: "http://" + s.EurekaAddr + "/eureka/apps", Header: reader.header()}.Send(), http.StatusBadRequest)
	if _, err := subscribe(reader.context(t), dial(t, s.Server, nil)); status.Code(err) != codes.Unavailable {
		t.Errorf("plain xDS: got %v", err)
	}
}

func TestCertificatesReload(t *testing.T) {
	t.Parallel()
	s := startSecured(t)
	first, second := s.authority, harness.NewAuthority(t, "second")

	// This client keeps its connections, and has a new certificate ready for its next handshake.
	var presented atomic.Pointer[tls.Config]
	presented.Store(first.ClientConfig(first.Issue(cartIdentity)))
	rotating := first.ClientConfig()
	rotating.GetClientCertificate = func(info *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return presented.Load().GetClientCertificate(info)
	}
	client, conn := s.eurekaWith(rotating), dial(t, s.Server, rotating)
	harness.Must(t, client.Do("GET", "apps", "").OK())
	ended, err := subscribe(credential{}.context(t), conn)
	harness.Must(t, err)

	// One that is refused for its identity must be made to shake hands again too.
	presented.Store(first.ClientConfig(first.Issue("former.test")))
	renamed := s.eurekaWith(rotating)
	harness.Must(t, renamed.Do("GET", "apps", "").HasStatus(http.StatusUnauthorized))
	presented.Store(first.ClientConfig(first.Issue(cartIdentity)))
	harness.Must(t, renamed.Do("GET", "apps", "").OK())

	s.swap(map[string]string{"ca.crt": second.Cert + first.Cert[:len(first.Cert)/2]})
	s.WaitLog("cut short")
	harness.Must(t, client.Do("GET", "apps", "").OK())
	presented.Store(first.ClientConfig(second.Issue(cartIdentity)))

	// A key that does not match leaves the old pair in use, and does not hold up the change of authority.
	pair := second.Issue("127.0.0.1")
	s.swap(map[string]string{"tls.key": pair.Key, "ca.crt": second.Cert})
	if err := ended(); status.Code(err) != codes.Unauthenticated {
		t.Errorf("the stream of a withdrawn authority ended with %v", err)
	}
	s.WaitLog("private key does not match")
	harness.Eventually(t, func() error { return client.Do("GET", "apps", "").HasStatus(http.StatusUnauthorized) })
	harness.Must(t, client.Do("GET", "apps", "").OK())
	harness.Eventually(t, func() error { _, err := subscribe(credential{}.context(t), conn); return err })

	s.swap(map[string]string{"tls.crt": pair.Cert})
	renewed := second.ClientConfig(second.Issue(cartIdentity))
	harness.Eventually(t, func() error { return s.eurekaWith(renewed).Do("GET", "apps", "").OK() })
	harness.Eventually(t, func() error { _, err := subscribe(credential{}.context(t), dial(t, s.Server, renewed)); return err })
}

// documented returns the YAML example in docs/security.md that starts with a key, so that the test runs what users copy.
func documented(t *testing.T, key string, replacements ...string) harness.Object {
	_, rest, found := strings.Cut(harness.ReadFile(t, harness.Root(t, "docs", "security.md")), "```yaml\n"+key+":")
	if !found {
		t.Fatalf("docs/security.md has no example of %s", key)
	}
	example, _, _ := strings.Cut(rest, "```")
	var object harness.Object
	harness.Must(t, yaml.Unmarshal([]byte(strings.NewReplacer(replacements...).Replace(key+":"+example)), &object))
	return object
}

// expectRevocation checks that a proxy routes, stops hearing of changes while revoked, and catches up afterwards.
func expectRevocation(t *testing.T, envoy *harness.Envoy, registrant *harness.Eureka, revoke, restore func()) {
	first, second := harness.StartBackend(t, "first"), harness.StartBackend(t, "second")
	registrant.Register(harness.Instance{App: "cart", Addr: first.Addr})
	envoy.WaitRoute("cart")

	revoke()
	envoy.WaitLog("the credential has been revoked")
	registrant.Register(harness.Instance{App: "cart", Addr: second.Addr})
	const attempts = `^cluster\..*\.upstream_rq_total$` // the xDS cluster's, since there is no other traffic
	before := envoy.Stat(attempts)
	harness.Eventually(t, func() error {
		if now := envoy.Stat(attempts); now < before+2 {
			return fmt.Errorf("%d attempts to reconnect", now-before)
		}
		return nil
	})
	harness.Must(t, envoy.HasHosts("cart", first.Addr))
	harness.Must(t, envoy.Get("cart", "/").OK())

	restore()
	envoy.WaitHosts("cart", first.Addr, second.Addr)
}

func TestEnvoyWithAToken(t *testing.T) {
	t.Parallel()
	cart, proxies := newCredential(t, "cart", "--role", "register"), newCredential(t, "proxies", "--role", "read")
	server := harness.NewServer(t).WriteConfig(configOf(cart, proxies)).Start()
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}, Edit: func(bootstrap harness.Object) {
		maps.Copy(harness.Dig(bootstrap, "dynamic_resources", "ads_config", "grpc_services", 0), documented(t, "initial_metadata", "TOKEN", proxies.token))
	}})
	expectRevocation(t, envoy, cart.eureka(server),
		func() { server.WriteConfig(configOf(cart)) }, func() { server.WriteConfig(configOf(cart, proxies)) })
}

func TestEnvoyWithMutualTLS(t *testing.T) {
	t.Parallel()
	s := startSecured(t)
	pair := s.authority.Issue(proxyIdentity)
	files := newVolume(t, map[string]string{"tls.crt": pair.Cert, "tls.key": pair.Key, "ca.crt": s.authority.Cert})
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{s.XDSAddr}, Edit: func(bootstrap harness.Object) {
		maps.Copy(harness.Dig(bootstrap, "static_resources", "clusters", 0),
			documented(t, "transport_socket", "/etc/envoy/tls", files.dir, "rollcall.example.com", serverName))
	}})
	expectRevocation(t, envoy, s.eurekaWith(s.authority.ClientConfig(s.authority.Issue(cartIdentity))),
		func() { s.swap(map[string]string{"rollcall.yaml": configOf(s.cart)}) },
		func() { s.swap(map[string]string{"rollcall.yaml": configOf(s.cart, s.proxies)}) })
}

//go:build interop

// Package transparency puts Envoy in front of real servers, and checks that they and their callers notice nothing.
package transparency

import (
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

func startEnvoy(t *testing.T, server *harness.Server, flags ...string) *harness.Envoy {
	t.Helper()
	return harness.StartEnvoy(t, harness.EnvoyOptions{
		Bootstrap: harness.Succeed(t, append([]string{"bootstrap", "--xds-addr", server.XDSAddr}, flags...)...),
		Args:      []string{"--file-flush-interval-msec", "50"},
	})
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }

// wantRedirect checks the origin that Spring puts in a redirect, and that isSecure() agrees with it.
func wantRedirect(t *testing.T, request harness.Request, origin string) {
	t.Helper()
	var reply harness.Reply
	harness.Eventually(t, func() error {
		reply = request.Send()
		return reply.HasStatus(http.StatusFound)
	})
	got := reply.Header.Get("Location") + " " + reply.Header.Get("X-Secure")
	if want := fmt.Sprint(origin, "/login ", strings.HasPrefix(origin, "https")); got != want {
		t.Errorf("%s (Host %s): redirect and isSecure() are %s, want %s", request.URL, request.Host, got, want)
	}
}

func TestSpringRedirectsToWhereTheCallerIs(t *testing.T) {
	t.Parallel()
	ca := harness.NewAuthority(t, "ca")
	pair := ca.Issue("127.0.0.1", "orders.test")
	caFile, cert, key := harness.WriteFile(t, "ca.pem", ca.Cert), harness.WriteFile(t, "cert.pem", pair.Cert), harness.WriteFile(t, "key.pem", pair.Key)
	client := harness.NewClient(ca.ClientConfig())
	for _, test := range []struct {
		scheme, protocol string
		// On Kubernetes, Spring has Tomcat read X-Forwarded headers. Otherwise its own filter is asked to.
		kubernetes bool
	}{{"http", "http1", true}, {"http", "http1", false}, {"https", "http1", true}, {"https", "http2", false}} {
		t.Run(fmt.Sprintf("%s %s kubernetes %v", test.scheme, test.protocol, test.kubernetes), func(t *testing.T) {
			app := programs.NewSpringWeb(t)
			if test.kubernetes {
				app.Env = []string{"KUBERNETES_SERVICE_HOST=127.0.0.1", fmt.Sprint("KUBERNETES_SERVICE_PORT=", harness.FreePort(t))}
			} else {
				app.Properties = append(app.Properties, "server.forward-headers-strategy=framework")
			}
			instance := harness.Instance{App: "orders", VIP: "orders,order_service", Addr: app.Addr}
			if test.scheme == "https" {
				app.Properties = append(app.Properties, "server.ssl.certificate="+cert, "server.ssl.certificate-private-key="+key, "server.http2.enabled=true")
				_, port := harness.SplitAddr(t, app.Addr)
				instance.Fields = harness.Object{"securePort": harness.Object{"$": port, "@enabled": "true"}}
			}
			app.Start()
			viewPort := harness.FreePort(t)
			server := harness.NewServer(t).WriteConfig(fmt.Sprintf(`
defaults: {protocol: %s, timeouts: {connect: 20s}, tls: {ca-file: %q, server-name: orders.test}}
views: {canary: {services: {orders: %d}}}
gateways:
  plain: {expose: [{service: orders, prefix: /}]}
  secure: {expose: [{service: orders, prefix: /}], tls: {cert-file: %q, key-file: %q}}
`, test.protocol, caFile, viewPort, cert, key)).Start()
			server.Eureka().Register(instance)
			sidecar, own := startEnvoy(t, server), test.scheme+"://"+app.Addr

			wantRedirect(t, harness.Request{URL: own + "/redirect", Client: client}, own)
			wantRedirect(t, harness.Request{URL: "http://" + loopback(viewPort) + "/redirect"}, own)
			wantRedirect(t, sidecar.Request("orders:8080", "/redirect"), test.scheme+"://orders:8080")
			harness.Must(t, harness.Request{URL: own + "/redirect", Host: "order_service", Client: client}.Send().HasStatus(http.StatusBadRequest))
			wantRedirect(t, sidecar.Request("order_service", "/redirect"), own)
			for name, scheme := range map[string]string{"plain": "http", "secure": "https"} {
				origin := scheme + "://" + startEnvoy(t, server, "--role", "gateway", "--name", name).Addr
				wantRedirect(t, harness.Request{URL: origin + "/redirect", Client: client}, origin)
				wantRedirect(t, harness.Request{URL: origin + "/redirect", Host: "shop.test", Client: client}, scheme+"://shop.test")
			}
		})
	}
}

func TestTomcatsUnusualReplies(t *testing.T) {
	t.Parallel()
	app := programs.NewSpringWeb(t)
	app.Start()
	log, tcpPort := filepath.Join(t.TempDir(), "access.log"), harness.FreePort(t)
	server := harness.NewServer(t).WriteConfig(fmt.Sprintf(`
telemetry: {access-log: {path: %q, requests: failed}}
services: {orders: {protocol: tcp, local-port: %d}}`, log, tcpPort)).Start()
	server.Eureka().Register(harness.Instance{App: "orders", Addr: app.Addr})
	sidecar := startEnvoy(t, server)

	t.Run("a relayed chunked reply needs plain TCP", func(t *testing.T) {
		harness.Must(t, sidecar.Get("orders", "/relay").HasStatus(http.StatusBadGateway))
		harness.Eventually(t, func() error { return harness.Contains(harness.ReadFile(t, log), "protocol_error") })
		// Go's client refuses the reply too.
		reply := strings.ToLower(exchange(t, loopback(tcpPort), "GET /relay HTTP/1.1\r\nHost: orders\r\n\r\n", "chunks"))
		if !strings.HasPrefix(reply, "http/1.1 200") || strings.Count(reply, "transfer-encoding: chunked") != 2 {
			t.Errorf("over TCP the reply is %q", reply)
		}
	})
	t.Run("an upload is refused early", func(t *testing.T) {
		const head = "PUT /upload HTTP/1.1\r\nHost: orders\r\nContent-Length: 100000000\r\n\r\n"
		for range 20 {
			harness.Must(t, harness.Contains(exchange(t, sidecar.Addr, head+strings.Repeat("x", 20<<20), "\r\n"), "HTTP/1.1 413"))
		}
	})
}

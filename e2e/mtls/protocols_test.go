package mtls

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	xdscredentials "google.golang.org/grpc/credentials/xds"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/xds"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/proxyless/scenario"
)

// serveTLS answers 204 over TLS, with a certificate.
func serveTLS(t *testing.T, own harness.KeyPair) string {
	certificate, err := tls.X509KeyPair([]byte(own.Cert), []byte(own.Key))
	harness.Must(t, err)
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusNoContent) }))
	server.TLS, server.Config.ErrorLog = &tls.Config{Certificates: []tls.Certificate{certificate}}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func dialGRPC(t *testing.T, target string, options ...grpc.DialOption) func() error {
	conn, err := grpc.NewClient(target, append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, options...)...)
	harness.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return func() error {
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		defer cancel()
		return conn.Invoke(ctx, scenario.Method, "", new(string), grpc.ForceCodec(scenario.Text{}))
	}
}

func (m mesh) dialProxyless(t *testing.T, app, service string) func() error {
	bootstrap := harness.Succeed(t, "bootstrap", "--role", "proxyless", "--xds-addr", m.server.XDSAddr, "--identity-dir", m.ca.IdentityDir(app))
	resolver, err := xds.NewXDSResolverWithConfigForTesting([]byte(bootstrap))
	harness.Must(t, err)
	credentials, err := xdscredentials.NewClientCredentials(xdscredentials.ClientOptions{FallbackCreds: insecure.NewCredentials()})
	harness.Must(t, err)
	return dialGRPC(t, "xds:///"+service, grpc.WithResolvers(resolver), grpc.WithTransportCredentials(credentials))
}

func awaitCode(t *testing.T, call func() error, code codes.Code, text string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if err := call(); status.Code(err) != code || harness.Contains(fmt.Sprint(err), text) != nil {
			return fmt.Errorf("got %w, want %s with %q", err, code, text)
		}
		return nil
	})
}

func TestGRPC(t *testing.T) {
	t.Parallel()
	m := startMesh(t, "{}")
	_, grpcPort := harness.SplitAddr(t, scenario.StartBackend(t, "ledger"))
	web := harness.NewBackend(t, "web").Serve(tellCaller)
	ledger := m.protect(harness.Instance{App: "ledger", Addr: web.Addr, Metadata: map[string]string{"gRPC_port": fmt.Sprint(grpcPort)}})
	viaSidecar, proxyless := dialGRPC(t, m.checkout.Addr, grpc.WithAuthority("ledger")), m.dialProxyless(t, "checkout", "ledger")
	harness.Eventually(t, viaSidecar)
	harness.Eventually(t, proxyless)
	awaitCaller(t, m.checkout.Request("ledger", "/"), "checkout")

	m.server.WriteConfig("defaults: {mtls: strict}\nservices: {ledger: {allow: [{app: checkout, path-prefix: /rollcall.test.Backend}]}}")
	harness.Eventually(t, func() error {
		before := ledger.Stat(`^http\.inbound\.downstream_rq_total$`)
		harness.Must(t, proxyless())
		if ledger.Stat(`^http\.inbound\.downstream_rq_total$`) == before {
			return errors.New("the proxyless client still calls the instance's own port")
		}
		return nil
	})
	awaitCode(t, m.dialProxyless(t, "reports", "ledger"), codes.PermissionDenied, "allow list")

	_, port := harness.SplitAddr(t, ledger.MeshAddr)
	m.server.Eureka().Register(harness.Instance{App: "impostor", Addr: harness.FreeAddr(t)}.WithInboundPort(port))
	awaitCode(t, m.dialProxyless(t, "checkout", "impostor"), codes.Unavailable, "do not match any of the accepted SANs")

	dead := m.protect(harness.Instance{App: "ledger", Addr: harness.FreeAddr(t), Metadata: map[string]string{"gRPC_port": fmt.Sprint(harness.FreePort(t))}})
	m.checkout.WaitHosts("ledger+grpc", ledger.MeshAddr, dead.MeshAddr)
	for range 40 {
		harness.Must(t, viaSidecar())
	}
	if m.checkout.Stat(`^cluster\.ledger\+grpc\.upstream_rq_retry$`) == 0 {
		t.Error("no call met the dead instance")
	}
}

func TestAnApplicationThatServesOnlyHTTPS(t *testing.T) {
	t.Parallel()
	m := startMesh(t, "{}")
	addr := serveTLS(t, harness.NewAuthority(t, "its own").Issue("secure.test"))
	_, port := harness.SplitAddr(t, addr)
	m.protect(harness.Instance{App: "secure", Addr: addr, Fields: harness.Object{"securePort": harness.Object{"$": port, "@enabled": "true"}}})
	awaitStatus(t, m.checkout.Request("secure", "/"), http.StatusNoContent)
}

// serveGreeter speaks first, as MySQL does.
func serveGreeter(t *testing.T) string {
	listener, err := net.Listen("tcp", harness.FreeAddr(t))
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			fmt.Fprintln(conn, "hello")
			conn.Close()
		}
	}()
	return listener.Addr().String()
}

func greeting(conn net.Conn, err error) error {
	if err != nil {
		return err
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(harness.Patience)) // if it fails, so does the read
	line, err := bufio.NewReader(conn).ReadString('\n')
	return errors.Join(err, harness.Contains(line, "hello"))
}

// atADistance returns an address that leads to another, and whose answers take a while to begin.
func atADistance(t *testing.T, addr string) string {
	listener, err := net.Listen("tcp", harness.FreeAddr(t))
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	relay := func(caller net.Conn) {
		defer caller.Close()
		server, err := net.Dial("tcp", addr)
		if err != nil {
			return
		}
		defer server.Close()
		go func() { _, _ = io.Copy(server, caller) }()
		time.Sleep(200 * time.Millisecond)
		_, _ = io.Copy(caller, server)
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go relay(conn)
		}
	}()
	return listener.Addr().String()
}

func TestTCP(t *testing.T) {
	t.Parallel()
	port := harness.FreePort(t)
	m := startMesh(t, fmt.Sprintf("services: {db: {protocol: tcp, local-port: %d, allow: [checkout]}}", port))
	db := m.protect(harness.Instance{App: "db", Addr: serveGreeter(t)})
	dead := m.server.StartInbound(m.ca.IdentityDir("db"), harness.Instance{App: "db", Addr: harness.FreeAddr(t)})
	// On one busy machine, a caller can end its handshake while the sidecar waits for the processor.
	far := atADistance(t, dead.MeshAddr)
	_, farPort := harness.SplitAddr(t, far)
	m.server.Eureka().Register(harness.Instance{App: "db", Addr: dead.Instance.Addr}.WithInboundPort(farPort))
	m.checkout.WaitHosts("db", db.MeshAddr, far)
	for range 40 {
		harness.Must(t, greeting(net.Dial("tcp", fmt.Sprint("127.0.0.1:", port))))
	}
	if dead.Stat(`^tcp\.inbound\.downstream_cx_total$`) == 0 {
		t.Error("no connection met the dead instance")
	}
	for app, allowed := range map[string]bool{"checkout": true, "reports": false} {
		if err := greeting(tls.Dial("tcp", db.MeshAddr, harness.Presenting(m.ca.Issue(harness.AppID(app))))); (err == nil) != allowed {
			t.Errorf("%s: got %v", app, err)
		}
	}
}

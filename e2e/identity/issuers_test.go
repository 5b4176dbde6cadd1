package identity

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/identity"
	"github.com/rollcall-mesh/rollcall/internal/pemfile"
)

func intermediateOf(t *testing.T, root *harness.Authority) harness.KeyPair {
	t.Helper()
	parent, err := tls.X509KeyPair([]byte(root.Cert), []byte(root.Key))
	harness.Must(t, err)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	harness.Must(t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "mesh"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		NotBefore: time.Now().Add(-10 * time.Hour), NotAfter: time.Now().Add(time.Hour),
	}, parent.Leaf, key.Public(), parent.PrivateKey)
	harness.Must(t, err)
	keyPEM, err := identity.EncodeKey(key)
	harness.Must(t, err)
	return harness.KeyPair{Cert: string(identity.EncodeCertificates(&x509.Certificate{Raw: der})), Key: string(keyPEM)}
}

// save writes a file as Notepad would.
func save(t *testing.T, path, text string) {
	t.Helper()
	harness.Must(t, os.WriteFile(path, []byte("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")), 0o600))
}

func TestTheUsersOwnIntermediate(t *testing.T) {
	t.Parallel()
	cert, key := filepath.Join(t.TempDir(), "ca.pem"), filepath.Join(t.TempDir(), "ca.key")
	install := func(pair harness.KeyPair, root string) {
		save(t, cert, pair.Cert+root)
		save(t, key, pair.Key)
	}
	first, second := harness.NewAuthority(t, "first"), harness.NewAuthority(t, "second")
	server := harness.NewServer(t, "--issuer-cert", cert, "--issuer-key", key, "--trust-domain", "example.test")
	install(intermediateOf(t, first), "")
	if code := server.Launch().Wait(); code != 1 || !strings.Contains(server.Log(), "append the rest of the chain") {
		t.Fatalf("exit code %d for a chain with no root", code)
	}
	install(intermediateOf(t, first), first.Cert)
	_, dir := keep(t, "orders", server.Start())
	under := func(root *harness.Authority) {
		t.Helper()
		pair, roots := dir.must(t)
		if string(identity.EncodeCertificates(roots...)) != root.Cert || len(pair.Certificate) != 2 ||
			pair.Leaf.URIs[0].String() != "spiffe://example.test/app/orders" || time.Until(pair.Leaf.NotAfter) > time.Hour {
			t.Fatalf("%d certificates for %v until %v, and %d roots", len(pair.Certificate), pair.Leaf.URIs, pair.Leaf.NotAfter, len(roots))
		}
	}
	under(first)
	harness.Must(t, harness.Contains(harness.Succeed(t, "status", "--server", server.URL), "--issuer-cert expires in"))
	harness.Expect(t, harness.Rollcall(t, "identity", "rotate", "--server", server.URL), 2, "files under a new root")

	install(second.Issue("leaf"), second.Cert)
	server.WaitLog("is not a CA's")
	harness.Must(t, harness.Contains(harness.Succeed(t, "status", "--server", server.URL), "identity problem"))
	install(intermediateOf(t, second), second.Cert)
	harness.Eventually(t, func() error { return harness.Rollcall(t, "identity", "rotate", "--server", server.URL).Ended(0) })
	under(second)
}

func TestFilesFromAnotherIssuer(t *testing.T) {
	t.Parallel()
	const id = "spiffe://rollcall.internal/app/"
	server, backend, dir := harness.StartServer(t), harness.StartBackend(t, "orders-1"), t.TempDir()
	cert, key, roots := filepath.Join(dir, "svid.pem"), filepath.Join(dir, "svid_key.pem"), filepath.Join(dir, "svid_bundle.pem")
	flags := []string{"--identity-cert", cert, "--identity-key", key, "--identity-roots", roots}
	install := func(issuer *harness.Authority, name string) {
		pair := issuer.Issue(name)
		save(t, roots, issuer.Cert)
		save(t, key, pair.Key)
		save(t, cert, pair.Cert)
	}
	first, second := harness.NewAuthority(t, "first"), harness.NewAuthority(t, "second")
	install(first, id+"payments")
	mistaken, _ := keep(t, "orders", server, flags...)
	if code := mistaken.Wait(); code != 1 || !strings.Contains(mistaken.Log(), "must name only spiffe://TRUST-DOMAIN/app/orders") {
		t.Errorf("exit code %d for another app's certificate", code)
	}

	// The application is registered before its sidecar starts.
	install(first, id+"orders")
	server.Eureka().Register(harness.Instance{App: "orders", Addr: backend.Addr})
	orders := launchSidecar(t, "orders", backend, []*harness.Server{server}, flags...).ready()
	harness.Eventually(t, func() error { return inboundPort(server, portOf(orders.inbound)) })
	callAs := func(issuer *harness.Authority) error {
		own := issuer.Issue(id + "checkout")
		return handshakes(orders.inbound, func() (tls.Certificate, []*x509.Certificate, error) {
			pair, err := tls.X509KeyPair([]byte(own.Cert), []byte(own.Key))
			trusted, parseErr := pemfile.Certificates([]byte(issuer.Cert))
			return pair, trusted, errors.Join(err, parseErr)
		}).Send().OK()
	}
	harness.Must(t, callAs(first))

	save(t, key, second.Key)
	orders.WaitLog("private key does not match")
	harness.Must(t, callAs(first))
	server.Kill()
	install(second, id+"orders")
	harness.Eventually(t, func() error { return callAs(second) })
	if status := statusOf(t, server.Start()); len(status.Roots) > 0 {
		t.Errorf("Rollcall made a root that nobody needs: %+v", status)
	}
}

func TestALoadBalancersNotFoundLeavesNoSidecarWithoutACertificate(t *testing.T) {
	t.Parallel()
	server := harness.NewServer(t)
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.EurekaAddr})
	proxy.ErrorHandler = func(w http.ResponseWriter, r *http.Request, _ error) { http.NotFound(w, r) }
	balancer := harness.NewBackend(t, "balancer").Serve(proxy)
	token, entry := harness.NewCredential(t, "orders", "--role", "read,register")
	server.WriteConfig(harness.CredentialsHeader + entry)
	command, _ := sidecarCommand(t, "orders", []*harness.Server{{URL: "http://" + balancer.Addr, XDSAddr: server.XDSAddr}})
	command.Env = append(command.Env, "ROLLCALL_TOKEN="+token)
	process := harness.Start(t, command)
	process.WaitLog("running with no certificate")
	server.Start()
	process.WaitLog("the sidecar is ready")
	server.WaitLog("issued a certificate")
	process.Stop()
}

func TestASidecarThatIsRefusedACertificate(t *testing.T) {
	t.Parallel()
	token, entry := harness.NewCredential(t, "reader", "--role", "read")
	server := harness.NewServer(t).WriteConfig(harness.CredentialsHeader + entry).Start()
	run := func(args ...string) harness.Result {
		command, _ := sidecarCommand(t, "orders", []*harness.Server{server}, args...)
		command.Env = append(command.Env, "ROLLCALL_TOKEN="+token)
		return harness.Run(t, command)
	}
	harness.Expect(t, run("--", "echo", "it ran"), 0, "no mutual TLS", "it ran")
	harness.Expect(t, run("--port", portOf(harness.FreeAddr(t)), "--ip", "127.0.0.1", "--inbound-port", portOf(harness.FreeAddr(t))), 1, "no certificate for orders", "lacks the register role")
}

package routing

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func pemFiles(t *testing.T, pair harness.KeyPair) (cert, key string) {
	t.Helper()
	cert = harness.WriteFile(t, "cert.pem", pair.Cert)
	key = filepath.Join(filepath.Dir(cert), "key.pem") // gRPC for Go wants them side by side
	harness.Must(t, os.WriteFile(key, []byte(pair.Key), 0o600))
	return cert, key
}

// addSecure registers a TLS backend with both ports enabled, as Spring does. It demands a certificate from clients, if given.
func (m mesh) addSecure(app, name, hostName string, pair harness.KeyPair, clients *harness.Authority) (addr string) {
	m.t.Helper()
	addr = harness.FreeAddr(m.t)
	m.addSecureAt(addr, app, name, hostName, pair, clients)
	return addr
}

func (m mesh) addSecureAt(addr, app, name, hostName string, pair harness.KeyPair, clients *harness.Authority) {
	m.t.Helper()
	cert, err := tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
	harness.Must(m.t, err)
	listener, err := net.Listen("tcp", addr)
	harness.Must(m.t, err)
	server := &httptest.Server{Listener: listener, Config: &http.Server{
		Handler:  http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.Header().Set(harness.BackendHeader, name) }),
		ErrorLog: log.New(io.Discard, "", 0), // some handshakes are meant to fail
	}}
	server.TLS = &tls.Config{Certificates: []tls.Certificate{cert}, MinVersion: tls.VersionTLS13}
	if clients != nil {
		server.TLS.ClientAuth, server.TLS.ClientCAs = tls.RequireAndVerifyClientCert, clients.ClientConfig().RootCAs
	}
	server.StartTLS()
	m.t.Cleanup(server.Close)
	_, port := harness.SplitAddr(m.t, addr)
	m.Eureka().Register(harness.Instance{App: app, ID: name, Addr: harness.FreeAddr(m.t), Fields: harness.Object{
		"hostName": hostName, "securePort": harness.Object{"$": port, "@enabled": "true"},
	}})
}

func TestSecurePortsGetVerifiedTLS(t *testing.T) {
	ca, stranger := harness.NewAuthority(t, "ca"), harness.NewAuthority(t, "stranger")
	cert, key := pemFiles(t, ca.Issue("sidecar"))
	m := startMesh(t, fmt.Sprintf(`
defaults:
  timeouts: {connect: 20s}
  tls: {ca-file: %q}
services:
  mutual: {tls: {cert-file: %q, key-file: %q}}
  pinned: {tls: {server-name: shared.test}}
`, harness.WriteFile(t, "ca.pem", ca.Cert), cert, key))
	m.add("mixed", "plain", nil)
	m.addSecure("by-ip", "by-ip", "127.0.0.1", ca.Issue("by-ip"), nil)
	m.addSecure("mutual", "mutual", "a.test", ca.Issue("a.test"), ca)
	m.addSecure("pinned", "pinned", "a.test", ca.Issue("shared.test"), nil)
	m.addSecure("wrong-name", "wrong-name", "a.test", ca.Issue("b.test"), nil)
	m.addSecure("wrong-ca", "wrong-ca", "a.test", stranger.Issue("a.test"), nil)
	envoy := m.proxy()

	for _, service := range []string{"by-ip", "mutual", "pinned"} {
		harness.Must(t, answeredBy(envoy.Request(service, "/").Repeat(2), service))
	}
	for _, service := range []string{"wrong-name", "wrong-ca"} {
		wantStatus(t, envoy.Request(service, "/"), http.StatusServiceUnavailable)
		if envoy.Stat(`^cluster\.`+service+`\.ssl\.fail_verify`) == 0 {
			t.Errorf("%s failed, but not for its certificate", service)
		}
	}

	load := harness.StartLoad(t, envoy.Request("mixed", "/"))
	m.addSecure("mixed", "secure-a", "a.test", ca.Issue("a.test"), nil)
	m.addSecure("mixed", "secure-b", "b.test", ca.Issue("*.test", "b.test"), nil)
	harness.Eventually(t, func() error { return answeredBy(load.Next(12), "plain", "secure-a", "secure-b") })
	harness.Must(t, load.Stop().OK())
}

// wantNoPlainText calls a service that has a plain instance, through a proxy that cannot verify its secure one.
// That one would answer plain text with a 400.
func wantNoPlainText(t *testing.T, envoy *harness.Envoy, service string, plain instance, secure string) {
	t.Helper()
	envoy.WaitHosts(service, plain.Addr, secure)
	harness.Eventually(t, func() error {
		load := harness.StartLoad(t, envoy.Request(service, "/"))
		load.Next(40)
		harness.Must(t, answeredBy(load.Stop(), plain.Name))
		if envoy.Stat(`^cluster\.`+service+`\.ssl\.fail_verify_cert_hash`) == 0 {
			return errors.New("no handshake has been tried")
		}
		return nil
	})
}

func TestAnEDSOnlyProxyCallsSecurePortsOnlyOnceItCanVerifyThem(t *testing.T) {
	ca, m := harness.NewAuthority(t, "ca"), startMesh(t, "defaults: {tls: {server-name: shared.test}}")
	plain := m.add("orders", "plain", nil)
	secure := m.addSecure("orders", "secure", "a.test", ca.Issue("a.test"), nil)
	options := harness.EnvoyOptions{File: "eds-only.yaml", XDS: []string{m.XDSAddr}}
	wantNoPlainText(t, harness.StartEnvoy(t, options), "orders", plain, secure)

	example := harness.DocExample(t, "xds.md", "yaml", "transport_socket_matches")
	example = strings.Replace(example, "/etc/mesh/ca.pem", harness.WriteFile(t, "ca.pem", ca.Cert), 1)
	options.Edit = func(root harness.Object) {
		cluster := harness.Dig(root, "static_resources", "clusters", 0)
		harness.Must(t, yaml.Unmarshal([]byte(example), &cluster))
	}
	wantAnswers(t, harness.StartEnvoy(t, options).Request("orders", "/"), "plain", "secure")
}

func TestAnInstanceMovesToTLSOnOnePort(t *testing.T) {
	ca := harness.NewAuthority(t, "ca")
	m := startMesh(t, fmt.Sprintf("defaults: {tls: {ca-file: %q}}", harness.WriteFile(t, "ca.pem", ca.Cert)))
	m.addSecure("orders", "other", "a.test", ca.Issue("a.test"), nil)
	moving := m.add("orders", "moving", nil)
	request := m.proxy().Request("orders", "/")
	wantAnswers(t, request, "other", "moving")

	moving.Close()
	moving.lease.Pause()
	m.addSecureAt(moving.Addr, "orders", "moving", "b.test", ca.Issue("b.test"), nil)
	awaitAnswers(t, request, "other", "moving")
}

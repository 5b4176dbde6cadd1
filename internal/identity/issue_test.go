package identity_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
	"github.com/rollcall-mesh/rollcall/internal/identity"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/pemfile"
)

// greedyRequest asks for names that the caller has no right to.
func greedyRequest(t testing.TB, curve elliptic.Curve) string {
	key, err := ecdsa.GenerateKey(curve, rand.Reader)
	must(t, err)
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{
		DNSNames: []string{"payments"}, URIs: []*url.URL{{Scheme: "spiffe", Host: "rollcall.internal", Path: "/app/payments"}},
	}, key)
	must(t, err)
	return base64.RawURLEncoding.EncodeToString(der)
}

func ask(n *node, from string, header http.Header, holder identity.Holder, request string) (identity.Certificate, error) {
	client := (&link{to: n, from: from}).servers()[0]
	client.Header = header
	query := identity.Argument("sidecar", holder)
	query.Set("request", request)
	return jsonapi.Call[identity.Certificate](context.Background(), client, http.MethodPost, identity.CertificateRoute, query)
}

func TestWhoGetsACertificate(t *testing.T) {
	credential := func(name string, role access.Role, names ...string) access.Credential {
		return access.Credential{Name: name, Hashes: []string{fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(name)))}, Roles: []access.Role{role}, Names: names}
	}
	credentials := []access.Credential{
		credential("orders", access.Register, "orders*"), credential("reader", access.Read),
		credential("operator", access.Operate), credential("peer", access.Peer),
	}
	as := func(name string) http.Header { return http.Header{"Authorization": {"Bearer " + name}} }
	const local, open, remote = "127.0.0.1", "0.0.0.0", "192.0.2.1"
	registers := &access.Anonymous{Roles: []access.Role{access.Register}, Names: []string{"*"}}
	good := greedyRequest(t, elliptic.P256())
	for _, c := range []struct {
		listen, from string
		anonymous    *access.Anonymous
		header       http.Header
		app, request string
		refusal      string
	}{
		{local, local, registers, nil, "Orders", good, ""},
		{open, remote, registers, as("orders"), "orders", good, ""},
		{open, remote, registers, nil, "orders", good, "beyond loopback"},
		{open, local, registers, nil, "orders", good, "beyond loopback"},
		{local, local, registers, http.Header{"X-Forwarded-For": {remote}}, "orders", good, "beyond loopback"},
		{open, remote, &access.Anonymous{Roles: []access.Role{access.Peer}}, as("orders"), "orders", good, "anyone could change the roots"},
		{open, remote, &access.Anonymous{Roles: []access.Role{access.Operate}}, as("orders"), "orders", good, "anyone could change the roots"},
		{local, local, nil, nil, "orders", good, "register role"},
		{local, local, nil, as("reader"), "orders", good, "lacks the register role"},
		{local, local, nil, as("operator"), "orders", good, "lacks the register role"},
		{local, local, nil, as("peer"), "orders", good, "lacks the register role"},
		{local, local, nil, as("orders"), "payments", good, "do not cover"},
		{local, local, nil, as("orders"), "orders/../payments", good, "can have no identity"},
		{local, local, nil, as("orders"), "orders", greedyRequest(t, elliptic.P224()), "P-256"},
		{local, local, nil, as("orders"), "orders", good[:len(good)-12] + "AAAAAAAAAAAA", "unusable"},
	} {
		synctest.Test(t, func(t *testing.T) {
			n := newNode(t)
			n.access.EurekaAddr, n.access.Config = c.listen+":1", access.Config{Credentials: credentials, Anonymous: c.anonymous}
			reply, err := ask(n.start(), c.from, c.header, identity.Holder{App: c.app, Name: "host", Kind: identity.Issued}, c.request)
			if c.refusal != "" {
				if !jsonapi.IsFinal(err) || !strings.Contains(err.Error(), c.refusal) {
					t.Errorf("want %q, got %v", c.refusal, err)
				}
				return
			}
			must(t, err)
			chain, err := pemfile.Certificates([]byte(reply.Chain))
			must(t, err)
			if leaf := chain[0]; fmt.Sprint(leaf.URIs, leaf.DNSNames) != "[spiffe://rollcall.internal/app/orders] []" || leaf.IsCA {
				t.Errorf("the certificate names %v and %v", leaf.URIs, leaf.DNSNames)
			}
		})
	}
}

// BenchmarkIssue goes through the guard and the API. One core should issue 5,000 certificates within 5 s.
func BenchmarkIssue(b *testing.B) {
	n, request, sidecars := newNode(b).start(), greedyRequest(b, elliptic.P256()), 0
	for b.Loop() {
		sidecars++
		_, err := ask(n, "127.0.0.1", nil, identity.Holder{App: "orders", Name: fmt.Sprint(sidecars), Kind: identity.Issued}, request)
		must(b, err)
	}
}

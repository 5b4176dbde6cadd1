package auth

import (
	"context"
	"crypto/x509"
	"crypto/x509/pkix"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
)

func TestStartRules(t *testing.T) {
	for addr, reachable := range map[string]bool{
		"127.0.0.1:1": false, "127.9.9.9:1": false, "[::1]:1": false, "LocalHost:1": false,
		":1": true, "0.0.0.0:1": true, "[::]:1": true, "192.0.2.1:1": true, "eureka:1": true, "localhost.example.com:1": true,
	} {
		for _, opts := range []Options{{EurekaAddr: addr, XDSAddr: local}, {EurekaAddr: local, XDSAddr: addr}} {
			opts.Config.Anonymous = &access.Anonymous{Roles: []Role{Read}}
			_, err := New(opts)
			if (err != nil) != reachable {
				t.Errorf("%+v: got %v", opts, err)
			}
			if err != nil && (!strings.Contains(err.Error(), "rollcall credential") || !strings.Contains(err.Error(), "--allow-anonymous")) {
				t.Errorf("the refusal does not name both remedies: %v", err)
			}
			flagged, credentialed := opts, opts
			flagged.AllowAnonymous, credentialed.Config = true, credentialsOf(withToken("ops", Operate))
			newGuard(t, flagged)
			expectStatus(t, newGuard(t, credentialed), Read, "", http.StatusUnauthorized)
		}
	}
}

func TestTLSFlagsThatWouldProtectNothingAreRefused(t *testing.T) {
	for want, files := range map[string]TLSFiles{
		"needs both --xds-tls-cert and --xds-tls-key":    {Key: "key.pem"},
		"no entry in access.credentials lists certifica": {Cert: "cert.pem", Key: "key.pem", ClientCA: "ca.pem"},
		"--xds-tls-cert missing.pem and --xds-tls-key k": {Cert: "missing.pem", Key: "key.pem"},
	} {
		opts := onLoopback(access.Config{})
		opts.XDSTLS = files
		if _, err := New(opts); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestSecrets(t *testing.T) {
	token, hash := access.NewToken()
	g := newGuard(t, onLoopback(access.Config{
		Anonymous: &access.Anonymous{Roles: []Role{Read}},
		Credentials: []access.Credential{withToken("reader", Read), {
			Name: "ops", Roles: []Role{Operate},
			Hashes: []string{hash, passwordHash(t, "old:pässword"), "{bcrypt}" + passwordHash(t, "new")},
		}},
	}))
	for range 2 { // once by bcrypt, once from memory
		for _, wrong := range []string{
			basic("ops", "new\x00new"), basic("ops", "wrong"), basic("ops", ""), basic("ops", hash), basic("ops", "reader-token"),
			basic("reader", token), basic("nobody", token), "Bearer new", "Bearer", "Basic !", "Digest x",
		} {
			expectStatus(t, g, Read, wrong, http.StatusUnauthorized)
		}
		for _, right := range []string{"Bearer " + token, "bearer  " + token, basic("ops", token), basic("ops", "new"), basic("ops", "old:pässword")} {
			expectStatus(t, g, Operate, right, http.StatusOK)
		}
	}
	expectStatus(t, g, Operate, "Bearer reader-token", http.StatusForbidden)
	if serve(g, Operate, newRequest(http.MethodGet, local, "")).Header().Get("WWW-Authenticate") == "" {
		t.Error("an anonymous caller got no challenge")
	}
}

func TestAServerWithNoCredentialsIgnoresTheFleetsOldPassword(t *testing.T) {
	g := newGuard(t, onLoopback(access.Config{}))
	expectStatus(t, g, Operate, basic("eureka", "old"), http.StatusOK)
	if callers := g.Anonymous().Callers; len(callers) != 1 || !callers[0].SentCredentials {
		t.Errorf("got %+v", callers)
	}
}

func TestAReloadNeverOpensByOmission(t *testing.T) {
	ops, readOnly := credentialsOf(withToken("ops", Operate)), access.Config{Anonymous: &access.Anonymous{Roles: []Role{Read}}}
	for name, c := range map[string]struct {
		flag    bool
		configs []access.Config
		want    int
	}{
		"open stays open":                     {false, []access.Config{{}, {}}, http.StatusOK},
		"a first credential closes":           {false, []access.Config{{}, ops}, http.StatusUnauthorized},
		"the file is emptied":                 {false, []access.Config{ops, {}}, http.StatusUnauthorized},
		"the file is emptied twice":           {false, []access.Config{{}, ops, {}, {}}, http.StatusUnauthorized},
		"the flag outlasts a credential":      {true, []access.Config{{}, ops}, http.StatusOK},
		"anonymous narrows the flag":          {true, []access.Config{readOnly}, http.StatusUnauthorized},
		"anonymous is dropped under the flag": {true, []access.Config{readOnly, {}}, http.StatusUnauthorized},
		"it is opened in so many words":       {false, []access.Config{ops, {Anonymous: &access.Anonymous{Roles: []Role{Operate}}}}, http.StatusOK},
	} {
		t.Run(name, func(t *testing.T) {
			opts := onLoopback(c.configs[0])
			opts.AllowAnonymous = c.flag
			g := newGuard(t, opts)
			for _, config := range c.configs[1:] {
				update(t, g, config)
			}
			expectStatus(t, g, Operate, "", c.want)
		})
	}
}

func TestAReloadEndsOnlyTheStreamsThatItRevokes(t *testing.T) {
	rotating := access.Credential{Name: "rotating", Roles: []Role{Read}, Hashes: []string{passwordHash(t, "old"), passwordHash(t, "new")}}
	g := newGuard(t, onLoopback(access.Config{
		Anonymous:   &access.Anonymous{Roles: []Role{Read}},
		Credentials: []access.Credential{withToken("kept", Read), withToken("removed", Read), withToken("demoted", Read), rotating},
	}))
	survives := map[string]bool{
		"Bearer kept-token": true, basic("kept", "kept-token"): true, basic("rotating", "new"): true,
		"Bearer removed-token": false, "Bearer demoted-token": false, basic("rotating", "old"): false, "": false,
	}
	streams := map[string]context.Context{}
	for authorization := range survives {
		opened := make(chan context.Context)
		go g.Require(Read, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			opened <- r.Context()
			<-r.Context().Done()
		})).ServeHTTP(httptest.NewRecorder(), newRequest(http.MethodGet, local, authorization).WithContext(t.Context()))
		streams[authorization] = <-opened
	}
	rotating.Hashes = rotating.Hashes[1:]
	update(t, g, credentialsOf(withToken("kept", Read), withToken("demoted", Register, "x"), rotating))
	for authorization, ctx := range streams {
		if (ctx.Err() == nil) != survives[authorization] {
			t.Errorf("%q: ended with %v", authorization, context.Cause(ctx))
		}
	}
}

func TestAStreamCannotSlipPastAReload(t *testing.T) {
	g := newGuard(t, onLoopback(credentialsOf(withToken("proxy", Read))))
	caller, err := g.httpCaller(newRequest(http.MethodGet, local, "Bearer proxy-token"))
	if err != nil {
		t.Fatal(err)
	}
	update(t, g, access.Config{})
	if _, _, err := caller.hold(t.Context(), Read); err == nil {
		t.Error("a credential revoked since its check opened a stream")
	}
}

func TestCertificateIdentities(t *testing.T) {
	holder := func(name string, identities ...string) access.Credential {
		return access.Credential{Name: name, Certificates: identities, Roles: []Role{Read}}
	}
	p := newPolicy(credentialsOf(
		holder("mesh", "spiffe://mesh.test/*"), holder("cart", "spiffe://mesh.test/cart", "Cart.Test"), holder("ops", "CN=ops"),
	), false, nil)
	uri := func(text string) []*url.URL { parsed, _ := url.Parse(text); return []*url.URL{parsed} }
	for i, c := range []struct {
		leaf *x509.Certificate
		want string
	}{
		{&x509.Certificate{URIs: uri("spiffe://mesh.test/cart")}, "cart"},
		{&x509.Certificate{URIs: uri("spiffe://mesh.test/ns/web")}, "mesh"},
		{&x509.Certificate{DNSNames: []string{"other.test", "CART.test"}}, "cart"},
		{&x509.Certificate{Subject: pkix.Name{CommonName: "ops"}}, "ops"},
		{&x509.Certificate{URIs: uri("spiffe://mesh.test.example/cart")}, ""},
		{&x509.Certificate{Subject: pkix.Name{CommonName: "cart.test"}}, ""},
		{&x509.Certificate{DNSNames: []string{"*.test", "spiffe://mesh.test/cart"}, URIs: uri("CN=ops")}, ""},
	} {
		var got string
		if a := p.byCertificate(c.leaf); a != nil {
			got = a.name
		}
		if got != c.want {
			t.Errorf("certificate %d: got %q, want %q", i, got, c.want)
		}
	}
}

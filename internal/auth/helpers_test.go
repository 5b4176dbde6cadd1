package auth

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"

	"golang.org/x/crypto/bcrypt"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
)

const (
	local  = "127.0.0.1:40000"
	remote = "192.0.2.7:40000" // only ever a request's label: nothing is dialled
)

func tokenHash(token string) string { return fmt.Sprintf("sha256:%x", sha256.Sum256([]byte(token))) }

func passwordHash(t testing.TB, password string) string {
	t.Helper()
	hashed, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	if err != nil {
		t.Fatal(err)
	}
	return string(hashed)
}

// withToken is a credential whose token is its name and "-token".
func withToken(name string, role Role, names ...string) access.Credential {
	return access.Credential{Name: name, Hashes: []string{tokenHash(name + "-token")}, Roles: []Role{role}, Names: names}
}

func credentialsOf(credentials ...access.Credential) access.Config {
	return access.Config{Credentials: credentials}
}

func basic(name, secret string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(name+":"+secret))
}

func onLoopback(config access.Config) Options {
	return Options{Config: config, EurekaAddr: "127.0.0.1:8761", XDSAddr: "127.0.0.1:18000"}
}

func newGuard(t testing.TB, opts Options) *Guard {
	t.Helper()
	g, err := New(opts)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func update(t testing.TB, g *Guard, config access.Config) {
	t.Helper()
	if err := g.Update(config); err != nil {
		t.Fatal(err)
	}
}

func newRequest(method, from, authorization string) *http.Request {
	r := httptest.NewRequest(method, "http://localhost:8761/", nil)
	r.RemoteAddr = from
	if authorization != "" {
		r.Header.Set("Authorization", authorization)
	}
	return r
}

func serve(g *Guard, role Role, r *http.Request) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	g.Require(role, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})).ServeHTTP(w, r)
	return w
}

func expectStatus(t testing.TB, g *Guard, role Role, authorization string, want int) {
	t.Helper()
	if w := serve(g, role, newRequest(http.MethodGet, local, authorization)); w.Code != want {
		t.Errorf("%s with %q: got %d %s, want %d", role, authorization, w.Code, w.Body, want)
	}
}

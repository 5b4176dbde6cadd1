package auth

import (
	"net/http"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
)

func TestPagesOnOtherOrigins(t *testing.T) {
	g := newGuard(t, onLoopback(access.Config{}))
	for _, c := range []struct {
		method, origin, site, dest string
		want                       int
	}{
		{"POST", "", "", "", 200},
		{"POST", "http://localhost:8761", "", "", 200},
		{"POST", "https://behind.a.proxy", "same-origin", "empty", 200},
		{"GET", "", "none", "document", 200},
		{"GET", "", "cross-site", "document", 200},
		{"GET", "", "cross-site", "script", 403},
		{"GET", "", "cross-site", "iframe", 403},
		{"POST", "https://example.com", "cross-site", "document", 403},
		{"PUT", "http://localhost:3000", "same-site", "empty", 403},
		{"GET", "http://localhost:3000", "", "", 403},
		{"OPTIONS", "https://example.com", "", "", 403},
		{"POST", "null", "", "", 403},
	} {
		r := newRequest(c.method, local, "")
		for name, value := range map[string]string{"Origin": c.origin, "Sec-Fetch-Site": c.site, "Sec-Fetch-Dest": c.dest} {
			if value != "" {
				r.Header.Set(name, value)
			}
		}
		if got := serve(g, Read, r).Code; got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}

func TestRebinding(t *testing.T) {
	g := newGuard(t, onLoopback(access.Config{
		Credentials:  []access.Credential{withToken("reader", Read)},
		Anonymous:    &access.Anonymous{Roles: []Role{Read}},
		AllowedHosts: []string{"Eureka.example.com", "*.corp.example.com"},
	}))
	allowed := func(host, from, authorization string, header ...string) bool {
		r := newRequest(http.MethodGet, from, authorization)
		r.Host = host
		if header != nil {
			r.Header.Set(header[0], header[1])
		}
		return serve(g, Read, r).Code == http.StatusOK
	}
	for _, host := range []string{
		"", "127.0.0.1:8761", "[::1]:8761", "192.0.2.1", "localhost", "app.localhost", "rollcall:8761", "rollcall.default",
		"rollcall.infra.svc", "rollcall-0.rollcall.infra.svc.cluster.local.:8761", "host.docker.internal", "nas.home.arpa",
		"eureka.service.consul", "EUREKA.example.com.:8761", "a.b.corp.example.com", g.hostname,
	} {
		if !allowed(host, local, "") || !allowed(host, remote, "", "Accept-Language", "en") {
			t.Errorf("%q is refused", host)
		}
	}
	for _, host := range []string{
		"example.com", "EXAMPLE.COM.:8761", "localhost.example.com", "127.0.0.1.example.net", "rollcall.dev", "a.github.io",
		"a.co.za", "a.co.ck", "www.ck", "a.xn--p1ai", "eureka.example.com.example.net", "corp.example.com", "a.svc.example.org",
	} {
		if allowed(host, local, "") || allowed(host, remote, "", "Accept-Language", "") || allowed(host, remote, "", "Origin", "http://"+host) {
			t.Errorf("%q is allowed to a page", host)
		}
		if !allowed(host, remote, "", "User-Agent", "Java-EurekaClient/v2.0.6") || !allowed(host, local, "Bearer reader-token") {
			t.Errorf("%q is refused to a client on another host, or to one with credentials", host)
		}
	}
}

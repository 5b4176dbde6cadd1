package eureka_test

import (
	"net/http"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

func TestOnlyAClientLibraryProvesAnEarlierLife(t *testing.T) {
	var gate readiness.Gate
	var sign string
	gate.OnEarlierLife(func(s string) { sign = s })
	s := newServer(t, eureka.Options{Gate: &gate})
	s.register("cart", "ended", "")
	s.expect(http.StatusOK, "DELETE /eureka/apps/cart/ended", "")
	for _, c := range []struct {
		line, agent, coding string
		proof               bool
	}{
		{"GET /eureka/apps/delta", "Apache-HttpClient/5.5 (Java/17)", "", true},
		{"GET /eureka/apps/delta", "", "gzip, deflate", true},
		{"GET /eureka/apps/delta", "", "identity", false},
		{"GET /eureka/apps/delta", "Go-http-client/1.1", "gzip", false},
		{"PUT /eureka/apps/cart/new", "ReactorNetty/1.3", "", true},
		{"PUT /eureka/apps/cart/new", "Go-http-client/1.1", "", false},
		{"PUT /eureka/apps/cart/ended", "ReactorNetty/1.3", "", false},
	} {
		sign = ""
		s.do(c.line, "", "User-Agent", c.agent, "Accept-Encoding", c.coding)
		if sign == "" || (sign == readiness.SignClient) != c.proof {
			t.Errorf("%+v: got the sign %q", c, sign)
		}
	}
}

func TestTryingTheAPIByHandIsNoSignOfAnEarlierLife(t *testing.T) {
	var gate readiness.Gate
	gate.OnEarlierLife(func(sign string) { t.Errorf("got the sign %q", sign) })
	s := newServer(t, eureka.Options{Gate: &gate})
	s.do("GET /eureka/apps/delta", "", "User-Agent", "Mozilla/5.0 (X11; Linux x86_64)", "Accept-Encoding", "gzip")
	s.do("PUT /eureka/apps/cart/new", "", "User-Agent", "curl/8.5.0")
}

package eureka_test

import (
	"net/http"
	"testing"

	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/warmup"
)

func TestOnlyAClientLibraryProvesAnEarlierLife(t *testing.T) {
	var gate warmup.Gate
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
		{"GET /eureka/apps/delta", "curl/8.5.0", "gzip", false},
		{"PUT /eureka/apps/cart/new", "ReactorNetty/1.3", "", true},
		{"PUT /eureka/apps/cart/new", "curl/8.5.0", "", false},
		{"PUT /eureka/apps/cart/ended", "ReactorNetty/1.3", "", false},
	} {
		sign = ""
		s.do(c.line, "", "User-Agent", c.agent, "Accept-Encoding", c.coding)
		if sign == "" || (sign == warmup.SignClient) != c.proof {
			t.Errorf("%+v: got the sign %q", c, sign)
		}
	}
}

package eureka_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

// provisional returns a server whose gate closes on evidence of lost state. A used one wants conclusive evidence.
func provisional(t *testing.T, used bool) (server, *readiness.Gate) {
	gate := &readiness.Gate{WarmUp: time.Minute, Loopback: true}
	gate.AddSource("loading").Unconfirmed(readiness.Doubt{Reason: "empty"})
	gate.NoteInstance(0, used)
	return newServer(t, eureka.Options{Gate: gate}), gate
}

func TestOnlyAClientLibraryProvesThatStateWasLost(t *testing.T) {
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
		for _, used := range []bool{false, true} {
			s, gate := provisional(t, used)
			s.register("cart", "ended", "")
			s.expect(http.StatusOK, "DELETE /eureka/apps/cart/ended", "")
			s.do(c.line, "", "User-Agent", c.agent, "Accept-Encoding", c.coding)
			if want := used && !c.proof; gate.Ready() != want {
				t.Errorf("%+v, used %v: ready is %v", c, used, gate.Ready())
			}
		}
	}
}

func TestTryingTheAPIByHandStartsNoWarmUp(t *testing.T) {
	s, gate := provisional(t, false)
	s.do("GET /eureka/apps/delta", "", "User-Agent", "Mozilla/5.0 (X11; Linux x86_64)", "Accept-Encoding", "gzip")
	s.do("PUT /eureka/apps/cart/new", "", "User-Agent", "curl/8.5.0")
	if err := gate.Err(); err != nil {
		t.Error(err)
	}
}

func TestADeltaAfterAFullFetchStartsNoWarmUp(t *testing.T) {
	s, _ := provisional(t, false)
	s.expectList("/eureka/apps", "")
	s.expectList("/eureka/apps/delta", "")
}

func TestPrometheusKeepsItsTargetsUntilAnEmptyStartIsSettled(t *testing.T) {
	scrape := func(s server, want int) {
		t.Helper()
		s.expect(want, "GET /eureka/apps", "", "User-Agent", "Prometheus/3.5.0")
	}
	s, _ := provisional(t, false)
	scrape(s, http.StatusServiceUnavailable)
	s.expectList("/eureka/apps", "")
	s.register("cart", "a", "")
	scrape(s, http.StatusOK)
	scrape(newServer(t, eureka.Options{}), http.StatusOK)
}

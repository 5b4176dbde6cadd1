package auth

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/auth/access"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

func mayWrite(r *http.Request, need eureka.Need) error {
	return CallerOf(r.Context()).MayWrite(Write{App: need.Key.App, Sent: need.Sent, Stored: need.Stored})
}

func authorize(g *Guard, authorization string, need eureka.Need) (err error) {
	err = errWrongSecret
	g.Authenticate(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		err = mayWrite(r, need)
	})).ServeHTTP(httptest.NewRecorder(), newRequest(http.MethodPut, local, authorization))
	return err
}

func instance(app, vip, secureVIP string) *registry.Instance {
	return &registry.Instance{
		Key: registry.NewKey(app, "1"), HostName: "host-1", IPAddr: "127.0.0.9", VIPAddress: vip, SecureVIPAddress: secureVIP,
	}
}

func TestARegistrantIsHeldToItsNames(t *testing.T) {
	g := newGuard(t, onLoopback(credentialsOf(withToken("cart", Register, "Cart", "cart-*", "*.dev", "shared"))))
	for sent, allowed := range map[*registry.Instance]bool{
		instance("cart", "", ""):                             true,
		instance("CART-API", " Cart:8080,cart-v2,", "a.dev"): true,
		instance("cart", "http://host-1:80", ""):             true,
		instance("cart", "http://127.0.0.9", "https://cart"): true,
		instance("payments", "", ""):                         false,
		instance("payments", "cart", ""):                     false,
		instance("carts", "cart", ""):                        false,
		instance("xcart", "cart", ""):                        false,
		instance("cart", "cart, PAYMENTS:80", ""):            false,
		instance("cart", "cart", "payments"):                 false,
		instance("cart", "http://payments:80", ""):           false,
		instance("cart", "", "://"):                          false,
		instance("cart", "*.dev", ""):                        false,
		instance("cart", "payments:80/.dev", ""):             false,
		instance("cart", "adev", ""):                         false,
		instance("cart", "cart\npayments", ""):               false,
	} {
		err := authorize(g, "Bearer cart-token", eureka.Need{Action: eureka.Register, Key: sent.Key, Sent: sent})
		if (err == nil) != allowed {
			t.Errorf("app %s, VIP %q, secure VIP %q: got %v", sent.App, sent.VIPAddress, sent.SecureVIPAddress, err)
		}
	}

	own := instance("shared", "cart", "")
	for _, action := range []eureka.Action{eureka.Register, eureka.Renew, eureka.Cancel, eureka.ChangeStatus, eureka.EditMetadata} {
		for stored, allowed := range map[*registry.Instance]bool{
			nil: true, own: true, instance("shared", "payments", ""): false, instance("shared", "cart", "payments"): false,
		} {
			need := eureka.Need{Action: action, Key: own.Key, Stored: stored}
			if action == eureka.Register {
				need.Sent = own
			}
			if err := authorize(g, "Bearer cart-token", need); (err == nil) != allowed {
				t.Errorf("action %d on %+v: got %v", action, stored, err)
			}
		}
	}
}

func BenchmarkHeartbeatCheck(b *testing.B) {
	cart := withToken("cart", Register, "cart", "cart-*")
	cart.Hashes = append(cart.Hashes, passwordHash(b, "password"))
	g := newGuard(b, onLoopback(access.Config{Credentials: []access.Credential{cart}, Anonymous: &access.Anonymous{Roles: []Role{Register}, Names: []string{"*"}}}))
	stored := instance("cart", "cart", "cart")
	handler := g.Authenticate(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if err := mayWrite(r, eureka.Need{Action: eureka.Renew, Key: stored.Key, Stored: stored}); err != nil {
			b.Fatal(err)
		}
	}))
	for _, c := range [][2]string{{"anonymous", ""}, {"token", "Bearer cart-token"}, {"password", basic("cart", "password")}} {
		b.Run(c[0], func(b *testing.B) {
			w, r := httptest.NewRecorder(), newRequest(http.MethodPut, local, c[1])
			b.ReportAllocs()
			for b.Loop() {
				handler.ServeHTTP(w, r)
			}
			if w.Code != http.StatusOK {
				b.Fatal(w.Body)
			}
		})
	}
}

package server

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/auth/access"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

func TestOnlyAPeerReplicates(t *testing.T) {
	for _, role := range access.Roles {
		anonymous := &access.Anonymous{Roles: []auth.Role{role}}
		if role == auth.Register {
			anonymous.Names = []string{"*"}
		}
		guard, err := auth.New(auth.Options{Config: access.Config{Anonymous: anonymous}, EurekaAddr: "127.0.0.1:0", XDSAddr: "127.0.0.1:0"})
		if err != nil {
			t.Fatal(err)
		}
		err = errUnguarded
		guard.Authenticate(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
			_, err = authorize(r, eureka.Need{Action: eureka.Replicate})
		})).ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "http://localhost/", nil))
		if (err == nil) != (role == auth.Peer) {
			t.Errorf("%s: got %v", role, err)
		}
	}
}

func TestAnUnguardedRouteServesNobody(t *testing.T) {
	if _, err := authorize(httptest.NewRequest(http.MethodGet, "http://localhost/", nil), eureka.Need{Action: eureka.Read}); err == nil {
		t.Error("allowed")
	}
}

package routing

import (
	"net/http"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestImportedZuulGatewayIsNoMoreOpenThanZuul(t *testing.T) {
	m := startMesh(t, harness.Succeed(t, "import", harness.WriteFile(t, "application.yml", `
spring.application.name: edge
zuul:
  prefix: /api
  ignored-patterns: /api/users/admin/**
  routes:
    orders: /orders/**
    users: /users/**
`)))
	orders := m.serve("orders", "orders", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Set-Cookie", "a=b") })
	m.add("users", "users", nil)
	gateway := m.gateway()
	request := gateway.Request("any", "/api/orders/1")
	request.Header = http.Header{"Cookie": {"c=d"}, "Authorization": {"Basic e"}}
	reply := wantStatus(t, request, http.StatusOK)
	if got := lastReceived(t, orders); got.URI != "/1" || got.Header.Get("Cookie")+got.Header.Get("Authorization")+reply.Header.Get("Set-Cookie") != "" {
		t.Errorf("the instance got %+v, and the caller %v", got, reply.Header)
	}
	wantStatus(t, gateway.Request("any", "/api/users/admin/1"), http.StatusNotFound)
}

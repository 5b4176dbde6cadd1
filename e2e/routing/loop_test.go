package routing

import (
	"net/http"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestAnInstanceAtTheSidecarsOwnPortEndsInAnError(t *testing.T) {
	server := harness.StartServer(t)
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}})
	server.Eureka().Register(harness.Instance{App: "orders", Addr: envoy.Addr})
	envoy.WaitHosts("orders", envoy.Addr)
	wantStatus(t, envoy.Request("orders", "/"), http.StatusLoopDetected)
	if sent := envoy.Stat(`cluster\.orders\.upstream_rq_total$`); sent != 32 {
		t.Errorf("the request went round %d times, want 32", sent)
	}
}

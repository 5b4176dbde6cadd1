package routing

import (
	"net/http"
	"sync"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestRequestsWaitForAConnectionUntilTooManyAre(t *testing.T) {
	for _, limit := range []string{"connections", "connections-per-instance"} {
		t.Run(limit, func(t *testing.T) {
			m := startMesh(t, "defaults: {limits: {pending: 1, "+limit+": 1}}")
			release := make(chan struct{})
			backend := m.serve("orders", "slow", func(http.ResponseWriter, *http.Request) { <-release })
			envoy := m.proxy()
			request := envoy.Request("orders", "/")
			var held sync.WaitGroup
			defer held.Wait()
			defer close(release)
			send := func() {
				if err := request.Send().OK(); err != nil {
					t.Errorf("a request within the limits: %v", err)
				}
			}

			held.Go(send)
			harness.Eventually(t, func() error { return equal("requests at the instance", len(backend.Received()), 1) })
			held.Go(send)
			harness.Eventually(t, func() error {
				return equal("waiting requests", envoy.Stat(`^cluster\.orders\.upstream_rq_pending_active$`), 1)
			})
			wantStatus(t, request, http.StatusServiceUnavailable)
			harness.Must(t, equal("requests at the instance", len(backend.Received()), 1))
		})
	}
}

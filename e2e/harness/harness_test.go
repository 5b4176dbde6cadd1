package harness_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Other tests take "no request failed" from a Load, so it must notice failures.
func TestLoadSeesACutLinkAndAKilledBackend(t *testing.T) {
	backend := harness.NewBackend(t, "one")
	process := backend.Spawn()
	relay := harness.StartRelay(t, backend.Addr)
	load := harness.StartLoad(t, harness.Request{URL: "http://" + relay.Addr})
	harness.Must(t, load.Next(8).OK())

	relay.Cut()
	if answered := load.Next(8).ByBackend(); len(answered) > 0 {
		t.Errorf("answered over a cut link: %v", answered)
	}
	relay.Heal()
	harness.Must(t, load.Next(8).OK())

	relay.Stall()
	stalled := time.Now()
	harness.Consistently(t, 200*time.Millisecond, func() error {
		if calls := load.Calls().Since(stalled); len(calls) > 0 {
			return fmt.Errorf("%d requests ended over a stalled link", len(calls))
		}
		return nil
	})
	relay.Heal()
	harness.Must(t, load.Next(8).OK())

	process.Kill()
	if load.Next(8).OK() == nil {
		t.Error("no request to a killed backend failed")
	}
	methods := map[string]int{}
	for _, received := range backend.Received() {
		methods[received.Method]++
	}
	if methods[http.MethodGet] == 0 || methods[http.MethodPost] == 0 {
		t.Errorf("the killed backend's record holds %v, want GETs and POSTs", methods)
	}
}

package faults

import (
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestASilentLeaseIsStillSuspectAfterARestart(t *testing.T) {
	t.Parallel()
	m := startMesh(t, "{}")
	m.add(t, "orders", nil, nil, "sound")
	cutOff := m.doubt(t, harness.Instance{App: "orders", Addr: harness.StartBackend(t, "cut-off").Addr})
	m.doubt(t, harness.Instance{App: "orders", Addr: frozenAddr(t)})
	awaitChecks(t, m.envoy, "orders", 1, 1, 1)

	m.server.Restart()
	fresh := m.startCaller(t, harness.EnvoyOptions{Metadata: harness.Object{}})
	wantShare(t, fresh.Request("orders", "/").GivingUpAfter(5*time.Second).Repeat(100), 25, 75, "cut-off")
	harness.Must(t, cutOff.Renew().OK())
	awaitChecks(t, fresh, "orders", 2, 0, 1)
}

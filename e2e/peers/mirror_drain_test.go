package peers_test

import (
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestADrainThroughAMirrorOutlastsAnEmptyRestartOfItsServer(t *testing.T) {
	t.Parallel()
	upstream := harness.StartServer(t, "--warm-up", "0")
	lease := upstream.Eureka().Register(harness.Instance{App: "orders", Addr: harness.FreeAddr(t)})
	mirror := harness.StartServer(t, "--mirror", upstream.EurekaURL(), "--mirror-interval", "100ms")
	harness.Succeed(t, "drain", lease.ID, "--server", mirror.URL)
	harness.Eventually(t, func() error { return mirror.Eureka().HasStatus(lease.ID, "OUT_OF_SERVICE") })

	lease.Pause()
	upstream.DataDir = t.TempDir()
	upstream.Restart()
	mirror.WaitLog("vanished from the mirrored server")
	harness.Must(t, lease.Renew().OK())
	harness.Eventually(t, func() error {
		harness.Must(t, mirror.Eureka().HasStatus(lease.ID, "OUT_OF_SERVICE"))
		return upstream.Eureka().HasStatus(lease.ID, "OUT_OF_SERVICE")
	})
}

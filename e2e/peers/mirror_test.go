package peers_test

import (
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestAMirrorWaitsForItsServerPassesOnDrainsAndShowsItsAge(t *testing.T) {
	t.Parallel()
	upstream := harness.StartServer(t)
	link := harness.StartRelay(t, upstream.EurekaAddr)
	link.Cut()
	mirror := harness.NewServer(t, "--mirror", "http://"+link.Addr, "--mirror-interval", "100ms").Launch().WaitHealthy()
	harness.Consistently(t, time.Second, func() error { return withholds(mirror) })
	link.Heal()
	mirror.WaitReady()
	if strings.Contains(upstream.Log(), "warming up") {
		t.Error("a new server took its mirror for a client of an earlier run")
	}
	lease := mirror.Eureka().Register(harness.Instance{App: "orders", Addr: harness.FreeAddr(t)})
	harness.Eventually(t, func() error { return mirror.Eureka().HasStatus(lease.ID, "UP") })

	harness.Succeed(t, "drain", lease.ID, "--server", mirror.URL)
	harness.Must(t, upstream.Eureka().HasStatus(lease.ID, "OUT_OF_SERVICE"))
	harness.Eventually(t, func() error { return mirror.Eureka().HasStatus(lease.ID, "OUT_OF_SERVICE") })

	link.Cut()
	awaitCluster(t, mirror, func(c clusterStatus) bool {
		return c.Mode == "mirror" && c.Problem != "" && !c.SyncedAt.IsZero() && time.Since(c.SyncedAt) > time.Second
	})
	harness.Must(t, mirror.Eureka().HasStatus(lease.ID, "OUT_OF_SERVICE"))
}

// Both restart at once, so the mirror has no view of its own to keep.
func TestAMirrorThatStartsOnAnEmptyServerEmptiesNoProxy(t *testing.T) {
	t.Parallel()
	upstream := harness.StartServer(t, "--warm-up", "0")
	backend := harness.StartBackend(t, "orders")
	lease := upstream.Eureka().Register(harness.Instance{App: "orders", Addr: backend.Addr})
	mirror := harness.StartServer(t, "--mirror", upstream.EurekaURL(), "--mirror-interval", "100ms", "--warm-up", "1h")
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{mirror.XDSAddr}})
	envoy.WaitRoute("orders")
	load := harness.StartLoad(t, envoy.Request("orders", "/"))

	lease.Pause()
	mirror.Kill()
	upstream.DataDir = t.TempDir()
	upstream.Restart()
	mirror.Launch().WaitLog("warming up")
	harness.Must(t, withholds(mirror))
	load.Next(50)
	harness.Must(t, load.Stop().OK())
}

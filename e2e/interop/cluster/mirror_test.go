//go:build interop

package cluster_test

import (
	"errors"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestMirrorRoutesEnvoyAndRidesOutARestart(t *testing.T) {
	t.Parallel()
	java := newJava(t)
	java.Start()
	var leases []*harness.Lease
	var addrs []string
	for range 3 {
		instance := beating(t, "orders")
		instance.Duration = time.Minute
		leases, addrs = append(leases, java.Eureka().Register(instance)), append(addrs, instance.Addr)
	}
	leases[2].Override(drained)

	mirror := harness.NewServer(t, "--mirror", java.EurekaURL(), "--mirror-interval", "200ms")
	mirror.DataDir = ""
	mirror.Start()
	both := servers{java.Eureka(), mirror.Eureka()}
	harness.Must(t, both.haveStatus(leases[2].ID, drained))
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{mirror.XDSAddr}})
	envoy.WaitHosts("orders", addrs[:2]...)
	envoy.WaitRoute("orders")
	load := harness.StartLoad(t, envoy.Request("orders", "/"))

	both.exchangeWrites(t, java.Eureka(), java.Eureka())
	both.exchangeWrites(t, mirror.Eureka(), mirror.Eureka())
	leases[2].RemoveOverride()
	envoy.WaitHosts("orders", addrs...)

	// With the heartbeats held back, the new server stays empty for as long as the test likes.
	for _, lease := range leases {
		lease.Pause()
	}
	java.Kill()
	mirror.WaitLog("keeping the last view")
	java.Start()
	mirror.WaitLog("vanished from the mirrored server")
	harness.Consistently(t, 2*time.Second, func() error {
		return errors.Join(java.Eureka().HasStatus(leases[0].ID, harness.Absent), envoy.HasHosts("orders", addrs...))
	})
	for _, lease := range leases {
		lease.Resume()
		both.await(t, lease.ID, "UP")
	}
	leases[0].Cancel()
	envoy.WaitHosts("orders", addrs[1:]...)
	harness.Must(t, load.Stop().OK())
}

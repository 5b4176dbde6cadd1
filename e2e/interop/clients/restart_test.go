//go:build interop

package clients

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

func TestAClientKeepsItsListAcrossARestartWithNoData(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T, string, string) *programs.Client{
		"Spring": spring(programs.Spring2026, programs.RestClient, "RestClientTransportClientFactories"),
		// After a failed heartbeat it registers, so its first word is no sign of an earlier life.
		"py-eureka-client": python,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := harness.StartServer(t, "--warm-up=45s")
			var leases []*harness.Lease
			var addrs []string
			for i := range 3 {
				addrs = append(addrs, harness.FreeAddr(t))
				leases = append(leases, server.Eureka().Register(harness.Instance{App: "catalog", Addr: addrs[i], Interval: time.Second}))
			}
			requests := startRecorder(t, server.EurekaAddr)
			shop := start(t, "shop", requests.EurekaURL)
			waitSees(t, shop.Service, "catalog", addrs...)
			requests.waitPolls()
			// A wrong list would last until the client's next poll, and this looks far more often.
			keepsListUntil := func(done func() error) {
				t.Helper()
				harness.Eventually(t, func() error {
					harness.Must(t, shop.Sees("catalog", addrs...))
					return done()
				})
			}
			asked := func(want ...exchange) func() error {
				mark := requests.mark()
				return func() error { return requests.saw(mark, want...) }
			}

			for _, lease := range leases {
				lease.Pause()
			}
			server.Kill()
			keepsListUntil(asked(exchange{heartbeat, unanswered}, exchange{delta, unanswered}))

			// The client is back first, and polls both an empty catalog and a partial one.
			server.DataDir = t.TempDir()
			backAgain := asked(registered, renewed, renewed)
			server.Launch()
			keepsListUntil(backAgain)
			leases[0].Resume()
			keepsListUntil(func() error { return reregistered(leases[0]) })
			keepsListUntil(asked(renewed, renewed))
			leases[1].Resume()
			leases[2].Resume()

			keepsListUntil(func() error {
				return errors.Join(reregistered(leases[1]), reregistered(leases[2]), server.Get("/readyz").OK())
			})
			keepsListUntil(asked(polled, polled))

			// The list was kept because it was right, not because the client had stopped listening.
			leases[0].Cancel()
			waitSees(t, shop.Service, "catalog", addrs[1:]...)
		})
	}
}

func reregistered(lease *harness.Lease) error {
	if lease.Reregistrations() == 0 {
		return fmt.Errorf("%s has not registered again", lease.Addr)
	}
	return nil
}

package reliability_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// onServerAndMirror runs a test with the sidecar on the server that takes the registrations, and on a mirror of it.
// The leases are long and send no heartbeats of their own, so nothing here is owed to silence.
func onServerAndMirror(t *testing.T, test func(t *testing.T, register func(app, addr string) *harness.Lease, server *harness.Server, envoy *harness.Envoy)) {
	for _, mirrored := range []bool{false, true} {
		t.Run(map[bool]string{false: "server", true: "mirror"}[mirrored], func(t *testing.T) {
			t.Parallel()
			server := harness.StartServer(t)
			eureka := server.Eureka()
			register := func(app, addr string) *harness.Lease {
				return eureka.Register(harness.Instance{App: app, ID: app, Addr: addr, Interval: time.Hour, Duration: 3 * time.Hour})
			}
			register("bystander", harness.FreeAddr(t))
			if mirrored {
				server = harness.StartServer(t, "--mirror", server.EurekaURL(), "--mirror-interval", "50ms")
			}
			test(t, register, server, harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}}))
		})
	}
}

func TestAReusedAddressGetsNoRequestForItsFormerService(t *testing.T) {
	onServerAndMirror(t, func(t *testing.T, register func(app, addr string) *harness.Lease, server *harness.Server, envoy *harness.Envoy) {
		reused := harness.StartBackend(t, "payments")
		register("orders", reused.Addr)
		envoy.WaitHosts("orders", reused.Addr)

		register("payments", reused.Addr)
		envoy.WaitHosts("orders")
		server.Restart()
		for _, envoy := range []*harness.Envoy{envoy, harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}})} {
			envoy.WaitRoute("payments")
			harness.Consistently(t, time.Second, func() error { return envoy.Get("orders", "/").HasStatus(http.StatusServiceUnavailable) })
		}
	})
}

func TestAppsThatShareAPortKeepIt(t *testing.T) {
	onServerAndMirror(t, func(t *testing.T, register func(app, addr string) *harness.Lease, server *harness.Server, envoy *harness.Envoy) {
		both := harness.StartBackend(t, "both")
		orders := register("orders", both.Addr)
		envoy.WaitRoute("orders")
		payments := register("payments", both.Addr)
		envoy.WaitHosts("orders")
		harness.Eventually(t, func() error {
			harness.Must(t, orders.Renew().OK())
			return envoy.Get("orders", "/").OK()
		})

		loads := []*harness.Load{harness.StartLoad(t, envoy.Request("orders", "/")), harness.StartLoad(t, envoy.Request("payments", "/"))}
		payments.SetStatus("UP")
		orders.SetStatus("UP")
		loads[0].Next(50)
		harness.Must(t, payments.Renew().OK())
		server.Restart()
		register("later", harness.StartBackend(t, "later").Addr)
		envoy.WaitRoute("later")
		for _, load := range loads {
			load.Next(50)
			harness.Must(t, load.Stop().OK())
		}
	})
}

package identity

import (
	"errors"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// An outage and a host's absence each take a certificate's lifetime to show, so they share their servers and Envoys.
func TestAnOutageAnAbsentHostAndRestarts(t *testing.T) {
	t.Parallel()
	// The last start is with no instance, and must not wait for one.
	server, backend := harness.StartServer(t, "--certificate-lifetime", lifetime.String(), "--warm-up", "0"), harness.StartBackend(t, "orders-1")
	nodes := []*harness.Server{server}
	orders, checkout := launchSidecar(t, "orders", backend, nodes), launchSidecar(t, "checkout", nil, nodes)
	orders.ready()
	checkout.ready()
	lease := server.Eureka().Register(harness.Instance{App: "orders", Addr: backend.Addr})
	call := func() error { return checkout.request("orders").Repeat(1).OK() }
	harness.Eventually(t, call)

	t.Log("Rollcall is down for a quarter of a lifetime")
	stop := trickle(t, checkout.request("orders"), handshakes(orders.inbound, checkout.dir.load))
	server.Kill()
	time.Sleep(lifetime / 4)
	harness.Must(t, call())
	stop()
	server.Start()

	t.Log("a host sleeps past its certificate's expiry, and through a rotation")
	orders.dir.awaitRenewal(t)
	harness.Eventually(t, func() error {
		return harness.Contains(harness.Succeed(t, "identity", "status", "--server", server.URL), portOf(orders.inbound)+" to")
	})
	orders.Freeze()
	harness.Eventually(t, func() error {
		if pair, _ := orders.dir.must(t); time.Now().Before(pair.Leaf.NotAfter) {
			return errors.New("the certificate has not expired")
		}
		return nil
	})
	if handshakes(orders.inbound, checkout.dir.load).Send().OK() == nil {
		t.Error("an expired certificate was accepted")
	}
	harness.Must(t, harness.Contains(harness.Succeed(t, "status", "--server", server.URL), "certificate expiring orders at", "has not renewed"))
	if n := server.Get("/metrics").Metric(t, "rollcall_identity_certificates_expiring"); n != 1 {
		t.Errorf("%v certificates are counted as expiring", n)
	}
	harness.Succeed(t, "identity", "rotate", "--skip-silent", "--server", server.URL)
	orders.Resume()
	harness.Eventually(t, func() error { return errors.Join(handshakes(orders.inbound, checkout.dir.load).Send().OK(), call()) })

	t.Log("the sidecar, the application and Rollcall all stop, and the sidecar starts last")
	harness.Expect(t, harness.Rollcall(t, "identity", "withdraw", "orders", "--server", server.URL), 1, "stop it first")
	twice, _ := sidecarCommand(t, "orders", nodes, "--ip", "127.0.0.1", "--port", portOf(backend.Addr))
	harness.Expect(t, harness.Run(t, twice), 1, "another sidecar already takes calls")
	orders.Stop()
	lease.Cancel()
	server.Stop()
	server.Start()
	server.Eureka().Register(harness.Instance{App: "orders", ID: "another-id", Addr: backend.Addr})
	harness.Must(t, inboundPort(server, portOf(orders.inbound)))
	if call() == nil {
		t.Error("a call succeeded with no sidecar to take it")
	}
	allEncrypted(t, backend)

	t.Log("the sidecar is gone for good")
	harness.Eventually(t, func() error {
		return harness.Contains(server.Get("/api/v1/status").Body, "rollcall identity withdraw orders "+backend.Addr)
	})
	harness.Expect(t, harness.Rollcall(t, "identity", "withdraw", "orders", "--server", server.URL), 0, backend.Addr)
	harness.Eventually(t, func() error { return errors.Join(inboundPort(server, ""), call()) })
	harness.Expect(t, harness.Rollcall(t, "identity", "withdraw", "orders", "--server", server.URL), 3, "no inbound port")
}

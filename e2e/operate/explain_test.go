package operate

import (
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestExplainSaysWhyAnInstanceIsSuspect(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	o, quiet := StartOrders(t, server), harness.StartBackend(t, "quiet")
	o.StartProxy(t, harness.EnvoyOptions{}, server.XDSAddr)
	instance := harness.Instance{App: "orders", ID: "quiet", Addr: quiet.Addr, Interval: time.Second, Duration: 10 * time.Minute}
	harness.Must(t, server.Eureka().Post(instance).OK())

	await(t, server, "explain quiet", "It is suspect, because its heartbeats have stopped. Each proxy checks it, and calls it only while it answers.", "warning endpoint")
	harness.Expect(t, CLI(t, server, "explain", "orders"), 0, "Traffic goes to 3 of 3 instances, 1 of them suspect.", "while it answers: its heartbeats have stopped")
	harness.Expect(t, CLI(t, server, "instances"), 0, "while it answers: its heartbeats have stopped")
	server.Eureka().Register(instance)
	await(t, server, "explain quiet", "It gets traffic from 1 proxy.")
}

func TestExplainSaysWhoDisplacedAnInstance(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	harness.Must(t, server.Eureka().Post(harness.Instance{App: "orders", ID: "old", Addr: Idle(1)}).OK())
	harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}})
	await(t, server, "explain old", "It gets traffic from 1 proxy.")
	server.Eureka().Register(harness.Instance{App: "payments", ID: "new", Addr: Idle(1)})
	await(t, server, "explain new", "It gets traffic from 1 proxy.")
	await(t, server, "explain old", "It gets no traffic from proxies, because PAYMENTS/new has registered its address and port")
}

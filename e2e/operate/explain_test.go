package operate

import (
	"fmt"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestExplainSaysWhyAnInstanceIsSuspect(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	o, quiet := StartOrders(t, server), harness.StartBackend(t, "quiet")
	o.StartProxy(t, harness.EnvoyOptions{}, server.XDSAddr)
	instance := harness.Instance{App: "orders", ID: "quiet", Addr: quiet.Addr, Interval: time.Second, Duration: 24 * time.Second}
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
	await(t, server, "explain old", "It gets no traffic from connected proxies, because PAYMENTS/new has registered its address and port")
}

func TestAnEmptySubsetIsReportedWithWhereItsRequestsGo(t *testing.T) {
	t.Parallel()
	config := func(track, fallback string) string {
		return "services: {orders: {subset-fallback: " + fallback + ", subsets: {stable: {track: " + track + "}}, routes: [{to: stable}]}}"
	}
	server := harness.NewServer(t).WriteConfig(config("stabel", "true")).Start()
	o := StartOrders(t, server)
	harness.Must(t, server.Eureka().Do("PUT", o.LeaseA.Path()+"/metadata?track=stable", "").OK())
	request := o.StartProxy(t, harness.EnvoyOptions{}, server.XDSAddr).Request("orders", "/")

	const elsewhere = "stable of orders has no instance, so its requests go to the service's other instances"
	harness.Must(t, request.Send().OK())
	harness.Expect(t, CLI(t, server, "status"), 0, "empty subset "+elsewhere)
	harness.Expect(t, CLI(t, server, "services"), 0, "orders degraded")
	harness.Expect(t, CLI(t, server, "explain", "orders"), 0, elsewhere)
	await(t, server, "explain b", "it may get the requests of a subset that has no instance", elsewhere)
	harness.Must(t, harness.Contains(server.Get("/metrics").Body, "rollcall_empty_subsets 1"))

	server.WriteConfig(config("stabel", "false"))
	await(t, server, "status", "its requests fail with 503")
	harness.Eventually(t, func() error { return harness.Contains(fmt.Sprint(request.Send().Status), "503") })

	server.WriteConfig(config("stable", "false"))
	await(t, server, "services", "orders healthy")
	harness.Expect(t, CLI(t, server, "explain", "b"), 0, "no route leads to it")
	harness.Must(t, harness.Contains(server.Get("/metrics").Body, "rollcall_empty_subsets 0"))
}

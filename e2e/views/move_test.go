package views_test

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestAMoveAndItsRollbackFailNoCall(t *testing.T) {
	t.Parallel()
	for _, variant := range harness.Variants {
		t.Run(string(variant), func(t *testing.T) {
			t.Parallel()
			server := harness.NewServer(t).WriteConfig(canary(nil)).Start()
			envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}, Variant: variant})
			orders, cart := startService(t, server.Eureka(), "orders"), startService(t, server.Eureka(), "cart")
			caller := startCaller(t, "canary", server)
			load := harness.StartLoad(t, caller.call("orders"))

			first, second := harness.FreeAddr(t), harness.FreeAddr(t)
			for _, port := range []string{first, second} {
				server.WriteConfig(canary(ports{"orders": port}))
				caller.await("orders", port)
				load.Next(20)
			}
			harness.Must(t, caller.sees("cart", cart.Addr))
			harness.Must(t, server.Eureka().HasStatus(orders.Addr, "UP"))
			awaitClosed(t, first)
			harness.Expect(t, harness.Rollcall(t, "migration", "--server", server.URL), 0, "View canary: 1 caller", "connected", "moved 1 of 1")

			withdrawn := time.Now()
			server.WriteConfig(canary(nil))
			caller.await("orders", orders.Addr)
			awaitClosed(t, second)
			if open := time.Since(withdrawn); open < linger {
				t.Errorf("the port closed after %v, before its linger of %v", open, linger)
			}
			harness.Must(t, load.Stop().OK())
			caller.assertOnlyDeltas()
			if envoy.Stat(`^http\.view/.*\.downstream_rq_total$`) < 20 {
				t.Errorf("the calls did not pass through Envoy")
			}
		})
	}
}

func TestATCPServiceMovesAndComesBack(t *testing.T) {
	t.Parallel()
	const tcp = "services: {orders: {protocol: tcp}}\n"
	port := harness.FreeAddr(t)
	server := harness.NewServer(t).WriteConfig(canary(nil) + tcp).Start()
	envoy := startSidecar(t, server)
	orders := startService(t, server.Eureka(), "orders")
	caller := startCaller(t, "canary", server)
	load := harness.StartLoad(t, caller.call("orders"))

	server.WriteConfig(canary(ports{"orders": port}) + tcp)
	caller.await("orders", port)
	load.Next(20)
	harness.Expect(t, harness.Rollcall(t, "migration", "--server", server.URL), 0, "moved 1 of 1")
	if envoy.Stat(`^tcp\..*\.downstream_cx_total$`) == 0 {
		t.Error("the calls did not pass through a TCP proxy")
	}
	server.WriteConfig(canary(nil) + tcp)
	caller.await("orders", orders.Addr)
	awaitClosed(t, port)
	harness.Must(t, load.Stop().OK())
}

func TestBackendsSeeTheirOwnHost(t *testing.T) {
	t.Parallel()
	port := harness.FreeAddr(t)
	server := harness.NewServer(t).WriteConfig(canary(ports{"orders": port})).Start()
	startSidecar(t, server)
	byIP, byName := startService(t, server.Eureka(), "orders"), harness.StartBackend(t, "named")
	server.Eureka().Register(harness.Instance{App: "orders", Addr: byName.Addr, Fields: map[string]any{"hostName": "localhost"}})
	caller := startCaller(t, "canary", server)
	caller.await("orders", port)
	harness.Must(t, caller.call("orders").Repeat(10).OK())

	for backend, want := range map[*harness.Backend]string{byIP: byIP.Addr, byName: strings.Replace(byName.Addr, "127.0.0.1", "localhost", 1)} {
		received := backend.Received()
		if len(received) == 0 || received[0].Host != want {
			t.Errorf("%s received %+v, want Host %s", backend.Name, received, want)
		}
	}
}

func TestTheSidecarMakesTheTLSConnection(t *testing.T) {
	t.Parallel()
	authority := harness.NewAuthority(t, "ca")
	pair := authority.Issue("orders.test")
	certificate, err := tls.X509KeyPair([]byte(pair.Cert), []byte(pair.Key))
	harness.Must(t, err)
	backend := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { w.Header().Set(harness.BackendHeader, r.Host) }))
	backend.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	backend.StartTLS()
	defer backend.Close()

	port, addr := harness.FreeAddr(t), backend.Listener.Addr().String()
	config := func(moved ports, caFile string) string {
		return canary(moved) + fmt.Sprintf("services:\n  orders: {timeouts: {connect: 20s}, tls: {server-name: orders.test, ca-file: %q}}\n", caFile)
	}
	caFile := harness.WriteFile(t, "ca.pem", authority.Cert)
	server := harness.NewServer(t).WriteConfig(config(nil, caFile+".missing")).Start()
	startSidecar(t, server).ExpectRejections()
	_, securePort := harness.SplitAddr(t, addr)
	server.Eureka().Register(harness.Instance{App: "orders", Addr: nowhere, Fields: harness.Object{"securePort": harness.Object{"$": securePort, "@enabled": "true"}}})
	caller := startCaller(t, "canary", server)

	const rejected = "ca.pem.missing"
	harness.Eventually(t, func() error {
		return harness.Rollcall(t, "migration", "canary", "orders", "--server", server.URL).Ended(4, rejected)
	})
	server.WriteConfig(config(ports{"orders": port}, caFile+".missing"))
	awaitState(t, server, "orders", "waiting", rejected)

	server.WriteConfig(config(ports{"orders": port}, caFile))
	caller.await("orders", port)
	harness.Must(t, answers(port, addr))
}

func TestAPortStaysForACallerThatHasNotFetched(t *testing.T) {
	t.Parallel()
	port := harness.FreeAddr(t)
	server := harness.NewServer(t).WriteConfig(canary(ports{"orders": port})).Start()
	startSidecar(t, server)
	startService(t, server.Eureka(), "orders")
	startService(t, server.Eureka(), "cart")
	caller := startCaller(t, "canary", server)
	caller.await("orders", port)

	caller.pause(true)
	server.WriteConfig(canary(ports{"cart": port}))
	awaitState(t, server, "orders", "closing", "not fetched since the port was withdrawn: 127.0.0.1")
	awaitState(t, server, "cart", "waiting", "may still call orders at this port")
	harness.Consistently(t, 2*linger, func() error { return answers(port, "orders") })

	caller.pause(false)
	caller.await("cart", port)
	// These go over the connection that was opened for orders.
	for range 10 {
		harness.Must(t, answers(port, "cart"))
	}
}

func TestAReusedPortNeverLeadsACutOffSidecarToTheEarlierService(t *testing.T) {
	t.Parallel()
	port := harness.FreeAddr(t)
	server := harness.NewServer(t).WriteConfig(canary(ports{"orders": port})).Start()
	link := harness.StartRelay(t, server.XDSAddr)
	harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{link.Addr}, NodeID: "cut-off"})
	startService(t, server.Eureka(), "orders")
	cart := startService(t, server.Eureka(), "cart")
	caller := startCaller(t, "canary", server)
	caller.await("orders", port)

	link.Cut()
	server.WriteConfig(canary(ports{"cart": port}, "require-sidecars: false"))
	awaitState(t, server, "cart", "waiting", "may still lead this port to orders: cut-off at 127.0.0.1")
	server.Restart()
	awaitState(t, server, "cart", "waiting", "may still lead this port to orders: cut-off at 127.0.0.1")
	harness.Must(t, answers(port, "orders"))
	harness.Must(t, caller.sees("cart", cart.Addr))

	link.Heal()
	caller.await("cart", port)
	harness.Must(t, answers(port, "cart"))
}

func TestTwoServicesCanTradePorts(t *testing.T) {
	t.Parallel()
	a, b := harness.FreeAddr(t), harness.FreeAddr(t)
	server := harness.NewServer(t).WriteConfig(canary(ports{"orders": a, "cart": b})).Start()
	startSidecar(t, server)
	startService(t, server.Eureka(), "orders")
	startService(t, server.Eureka(), "cart")
	caller := startCaller(t, "canary", server)
	caller.await("orders", a)
	caller.await("cart", b)
	load := harness.StartLoad(t, caller.call("orders"))

	server.WriteConfig(canary(ports{"orders": b, "cart": a}))
	caller.await("orders", b)
	caller.await("cart", a)
	load.Next(20)
	calls := load.Stop()
	harness.Must(t, calls.OK())
	if got := calls.ByBackend(); len(got) != 1 || got["orders"] == 0 {
		t.Errorf("calls for orders reached %v", got)
	}
	caller.assertOnlyDeltas()
}

func TestAnUnsafeServiceIsRefused(t *testing.T) {
	t.Parallel()
	server := harness.NewServer(t).WriteConfig(canary(nil)).Start()
	startSidecar(t, server)
	listed, reasons := ports{}, map[string]string{}
	for service, c := range map[string]struct {
		fields map[string]any
		reason string
	}{
		"grpc":     {map[string]any{"metadata": map[string]string{"gRPC_port": "9"}}, "has a gRPC port"},
		"settings": {map[string]any{"metadata": map[string]string{"configPath": "/config"}}, "is a Config Server"},
		"secure":   {map[string]any{"securePort": map[string]any{"$": 9, "@enabled": "true"}}, "has its secure port enabled"},
		"portless": {map[string]any{"port": map[string]any{"$": 9, "@enabled": "false"}}, "can use none of its UP instances"},
		"split":    {map[string]any{"hostName": "localhost", "ipAddr": "127.0.0.3"}, "(hostName localhost, ipAddr 127.0.0.3)"},
	} {
		server.Eureka().Register(harness.Instance{App: service, ID: service, Addr: nowhere, Fields: c.fields})
		harness.Expect(t, harness.Rollcall(t, "migration", "--server", server.URL, "canary", service), 4, service+" - direct", c.reason)
		listed[service], reasons[service] = harness.FreeAddr(t), c.reason
	}
	server.WriteConfig(canary(listed))
	view := harness.NewEureka(t, viewURL(server, "canary"))
	for service, reason := range reasons {
		awaitState(t, server, service, "refused", reason)
		harness.Must(t, view.HasStatus(service, "UP"))
	}
	server.WaitLog("move refused")

	server.WriteConfig(canary(listed) + "services:\n  split: {address: host-name}\n")
	awaitState(t, server, "split", "moved", "")
	late := server.Eureka().Register(harness.Instance{App: "split", Addr: "127.0.0.1:7", Metadata: map[string]string{"gRPC_port": "7"}})
	awaitState(t, server, "split", "refused", "has a gRPC port")
	harness.Must(t, view.HasStatus("split", "UP"))
	late.Cancel()
	awaitState(t, server, "split", "moved", "")
}

func TestWritesThroughAViewReachTheRegistry(t *testing.T) {
	t.Parallel()
	server := harness.NewServer(t).WriteConfig(canary(ports{"orders": harness.FreeAddr(t)})).Start()
	startSidecar(t, server)
	view := harness.NewEureka(t, viewURL(server, "Canary"))
	lease := view.Register(harness.Instance{App: "orders", Addr: nowhere})
	awaitState(t, server, "orders", "moved", "")
	harness.Must(t, view.HasStatus(lease.ID, harness.Absent))
	harness.Must(t, view.Do(http.MethodGet, lease.Path(), "").OK())
	lease.Override("OUT_OF_SERVICE")
	harness.Must(t, server.Eureka().HasStatus(lease.ID, "OUT_OF_SERVICE"))

	mistyped := harness.NewEureka(t, viewURL(server, "canery"))
	harness.Must(t, mistyped.Do(http.MethodPut, lease.Path(), "").OK())
	if reply := mistyped.Do(http.MethodGet, "apps", ""); reply.Status != http.StatusNotFound || !strings.Contains(reply.Body, `no view named "canery"`) {
		t.Errorf("a mistyped view answered %d %s", reply.Status, reply.Body)
	}
	harness.Expect(t, harness.Rollcall(t, "migration", "--server", server.URL, "canery"), 3, "the views are: canary")

	server.WriteConfig("{}")
	awaitState(t, server, "orders", "closing", "")
	harness.Must(t, view.HasStatus(lease.ID, "OUT_OF_SERVICE"))
	harness.Expect(t, harness.Rollcall(t, "migration", "--server", server.URL), 4, "callers fetch it, but it is not in the config")
	if status := server.Get("/api/v1/status"); !strings.Contains(status.Body, `"name":"canary","callers":1`) {
		t.Errorf("the status lacks the view: %s", status.Body)
	}
}

func TestMistakesInAViewAreNamed(t *testing.T) {
	t.Parallel()
	path := harness.WriteFile(t, "rollcall.yaml", `views:
  a:
    services: {orders: 15101, Orders: 15102, "x/y": 15103, zero: 0, main: 15001}
  b:
    address: 0.0.0.0
    linger: 0s
    services: {cart: 15101}
`)
	var want []string
	for _, field := range []string{"a.services.orders", "a.services.x/y", "a.services.zero", "a.services.main", "b.address", "b.linger", "b.services.cart"} {
		want = append(want, fmt.Sprintf("views.%s:", field))
	}
	harness.Expect(t, harness.Rollcall(t, "check", path), 1, append(want, "port 15101 already leads to orders in view a")...)
}

func TestOnlyItsOwnRejectedClusterHoldsAServiceOverStateOfTheWorld(t *testing.T) {
	t.Parallel()
	port := harness.FreeAddr(t)
	server := harness.NewServer(t).WriteConfig(canary(ports{"orders": port, "billing": harness.FreeAddr(t)}) +
		fmt.Sprintf("defaults: {tls: {server-name: a.test, ca-file: %q}}\n", filepath.Join(t.TempDir(), "missing.pem"))).Start()
	startService(t, server.Eureka(), "orders")
	server.Eureka().Register(harness.Instance{App: "billing", Addr: nowhere, Fields: harness.Object{"securePort": harness.Object{"$": 9, "@enabled": "true"}}})
	harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}, Variant: harness.SotW}).ExpectRejections()
	startCaller(t, "canary", server).await("orders", port)
	awaitState(t, server, "billing", "waiting", "missing.pem")
}

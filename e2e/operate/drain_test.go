package operate

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestNoRequestReachesAnInstanceAfterDrainReturns(t *testing.T) {
	t.Parallel()
	// Requests go through a subset's cluster, which a drain must cover as it does the service's own.
	server := harness.NewServer(t).WriteConfig("services: {orders: {subsets: {canary: {track: canary}}, routes: [{to: canary}]}}").Start()
	o := StartOrders(t, server)
	var loads []*harness.Load
	for _, variant := range harness.Variants {
		envoy := o.StartProxy(t, harness.EnvoyOptions{NodeID: string(variant), Variant: variant}, server.XDSAddr)
		loads = append(loads, harness.StartLoad(t, envoy.Request("orders", "/")))
	}
	for range 3 {
		harness.Expect(t, CLI(t, server, "drain", "--wait", o.A.Addr), 0, "Drained ORDERS/a", "2 proxies acknowledged")
		for _, load := range loads {
			if calls := load.Next(12); calls.ByBackend()["b"] != len(calls) {
				t.Fatalf("after the drain, %d calls went to %v", len(calls), calls.ByBackend())
			}
		}
		harness.Expect(t, CLI(t, server, "undrain", "a"), 0, "Undrained ORDERS/a.")
		await(t, server, "explain a", "in use on 2 of 2 proxies")
	}
	for _, load := range loads {
		harness.Must(t, load.Stop().OK())
	}
	harness.Expect(t, CLI(t, server, "drain", "a"), 0)
	harness.Expect(t, CLI(t, server, "drain", "b"), 0, "no endpoint is left in orders")
}

func TestDrainNamesAProxyThatIsBehind(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	o := StartOrders(t, server)
	o.StartProxy(t, harness.EnvoyOptions{NodeID: "prompt"}, server.XDSAddr)
	frozen := o.StartProxy(t, harness.EnvoyOptions{NodeID: "frozen"}, server.XDSAddr)
	await(t, server, "explain orders", "2 of 2 proxies in sync")
	frozen.Freeze()

	result := CLI(t, server, "drain", "a", "--wait", "--timeout", "2s", "-o", "json")
	harness.Expect(t, result, 4, "proxy frozen", "has not acknowledged", "may still get traffic")
	var outcome struct {
		Confirmed bool
		Last      struct {
			Acknowledged int
			Waiting      []struct{ Name string }
		}
	}
	harness.Must(t, json.Unmarshal([]byte(result.Stdout), &outcome))
	if outcome.Confirmed || outcome.Last.Acknowledged != 1 || len(outcome.Last.Waiting) != 1 {
		t.Errorf("got %+v", outcome)
	}
	harness.Expect(t, CLI(t, server, "explain", "a"), 0, "because it is drained, but its address is still on 1 proxy", "yes behind", "no in-sync")

	// The wait is for an address, so it outlasts the lease.
	drain := startCLI(t, server, "drain", "a", "--wait")
	drain.WaitLog("proxy frozen")
	o.LeaseA.Cancel()
	late := startCLI(t, server, "drain", o.A.Addr, "--wait")
	late.WaitLog("proxy frozen")
	if !drain.Running() {
		t.Fatalf("the drain ended with the lease:\n%s", drain.Log())
	}
	frozen.Resume()
	succeeds(t, late, "ORDERS/a is no longer registered", "2 proxies acknowledged")
	succeeds(t, drain, "2 proxies acknowledged")
	harness.Must(t, frozen.HasHosts("orders", o.B.Addr))
}

func succeeds(t *testing.T, command *harness.Process, wanted ...string) {
	t.Helper()
	code := command.Wait()
	harness.Expect(t, harness.Result{Code: code, Stdout: command.Log()}, 0, wanted...)
}

func TestDrainWaitsForADisconnectedProxy(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	o, link := StartOrders(t, server), harness.StartRelay(t, server.XDSAddr)
	envoy := o.StartProxy(t, harness.EnvoyOptions{NodeID: "cut-off"}, link.Addr)
	link.Cut()
	await(t, server, "proxies", "cut-off", "disconnected")

	drain := startCLI(t, server, "drain", "a", "--wait", "--proxy-grace", "1m")
	drain.WaitLog("proxy cut-off")
	harness.Must(t, envoy.HasHosts("orders", o.A.Addr, o.B.Addr))
	link.Heal()
	succeeds(t, drain, "1 proxy acknowledged")
	harness.Must(t, envoy.HasHosts("orders", o.B.Addr))
	if listed := CLI(t, server, "proxies").Stdout; strings.Contains(listed, "disconnected") {
		t.Errorf("a proxy that has come back is still listed as away:\n%s", listed)
	}

	envoy.Kill()
	await(t, server, "proxies", "disconnected")
	harness.Expect(t, CLI(t, server, "drain", "b", "--wait", "--proxy-grace", "1s"), 0, "proxy cut-off", "presumed to have stopped")
}

// Envoy rejects no endpoints that Rollcall can be made to send, so this proxy is a bare stream.
func TestDrainQuotesAProxyThatRejects(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	StartOrders(t, server)
	conn, err := grpc.NewClient(server.XDSAddr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	harness.Must(t, err)
	defer conn.Close()
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(t.Context())
	harness.Must(t, err)
	request := &discoveryv3.DiscoveryRequest{
		Node: &corev3.Node{Id: "fussy"}, ResourceNames: []string{"orders"},
		TypeUrl: "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment",
	}
	answer := func(rejection *rpcstatus.Status) {
		response, err := stream.Recv()
		harness.Must(t, err)
		request.ResponseNonce, request.ErrorDetail = response.Nonce, rejection
		harness.Must(t, stream.Send(request))
	}
	harness.Must(t, stream.Send(request))
	answer(nil)
	harness.Expect(t, CLI(t, server, "drain", "a"), 0)
	answer(&rpcstatus.Status{Message: "not today"})

	await(t, server, "proxies --state rejecting", "fussy", "rejecting: EDS orders: not today")
	harness.Expect(t, CLI(t, server, "drain", "a", "--wait", "--timeout", "2s"), 4, "proxy fussy", "rejected the update: not today")
}

func TestDrainWaitsOutCallersThatPollEureka(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	o := StartOrders(t, server)
	// A client that reads its own registration back keeps no list.
	harness.Must(t, server.Eureka().Do("GET", o.LeaseA.Path(), "").OK())
	harness.Expect(t, CLI(t, server, "drain", "a", "--wait", "--timeout", "30s"), 0, "No connected proxy")

	harness.Must(t, server.Eureka().Do("GET", "apps", "").OK())
	started := time.Now()
	harness.Expect(t, CLI(t, server, "drain", "a", "--wait", "--caller-cache", "2s"), 0, "Callers also poll the Eureka API, most lately 127.0.0.1")
	if took := time.Since(started); took < 2*time.Second {
		t.Errorf("returned after %v", took)
	}
	harness.Expect(t, CLI(t, server, "drain", "a", "--wait", "--timeout", "2s"), 4, "callers that poll the Eureka API may keep it")
	harness.Expect(t, CLI(t, server, "drain", "a", "--wait", "--caller-cache", "0"), 0)

	drain := startCLI(t, server, "drain", "a", "--wait", "--caller-cache", "4s", "--timeout", "6s")
	drain.WaitLog("Callers also poll")
	o.LeaseA.RemoveOverride()
	code := drain.Wait()
	harness.Expect(t, harness.Result{Code: code, Stdout: drain.Log()}, 4, "shows the instance as UP")
}

func TestDrainNoticesAnotherInstanceAtTheAddress(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	o := StartOrders(t, server)
	server.Eureka().Register(harness.Instance{App: "orders", ID: "a-again", Addr: o.A.Addr})
	harness.Expect(t, CLI(t, server, "drain", o.A.Addr), 2, "fits 2 instances", "ORDERS/a or ORDERS/a-again")
	harness.Expect(t, CLI(t, server, "drain", "orders/a-again", "--wait", "--timeout", "2s"), 4, "routes to the same address as ORDERS/a")

	server.Eureka().Register(harness.Instance{App: "billing", ID: "beside-b", Addr: o.B.Addr})
	harness.Expect(t, CLI(t, server, "drain", "beside-b", "--wait", "--timeout", "2s"), 4, "routes to the same address as ORDERS/b")
	harness.Expect(t, CLI(t, server, "evict", "beside-b"), 0)
	harness.Expect(t, CLI(t, server, "drain", "beside-b", "--wait", "--timeout", "2s"), 4, "routes to the same address as ORDERS/b")
}

func TestARestartedServerDoesNotTakeSilenceForAcknowledgement(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	o := StartOrders(t, server)
	server.Restart()
	for _, before := range []func(){func() {}, o.LeaseA.Cancel} {
		before()
		harness.Expect(t, CLI(t, server, "drain", "a", "--wait", "--timeout", "2s", "--proxy-grace", "1m"), 4, "its proxies may not have reconnected")
	}
}

//go:build interop

package clients

import (
	"fmt"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

func TestASpringServiceIsDiscoveredReachedThroughEnvoyAndGoneOnShutdown(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	var proxies []*harness.Envoy
	for _, variant := range harness.Variants {
		proxies = append(proxies, harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}, Variant: variant}))
	}
	shopRequests := startRecorder(t, server.EurekaAddr)
	shop := programs.StartSpringService(t, programs.SpringOptions{Name: "shop", EurekaURL: shopRequests.EurekaURL})
	shopRequests.waitPolls()
	following := shopRequests.mark()

	orders := programs.StartSpringService(t, programs.SpringOptions{Name: "orders", EurekaURL: server.EurekaURL()})
	listed := waitListed(t, server.Eureka(), "ORDERS", orders.Addr)
	_, port := harness.SplitAddr(t, orders.Addr)
	answer := fmt.Sprint("orders:", port)

	waitSees(t, shop.Service, "orders", orders.Addr)
	for _, caller := range []programs.HTTPClient{programs.RestClient, programs.RestTemplate, programs.WebClient, programs.Feign} {
		expectBody(t, shop.Call(caller, "orders", "/").Send(), answer)
	}
	for _, envoy := range proxies {
		envoy.WaitHosts("orders", orders.Addr)
		envoy.WaitRoute("orders")
		expectBody(t, envoy.Get("orders", "/"), answer)
	}

	orders.Stop()
	expectUnlisted(t, server.Eureka(), listed.ID)
	for _, envoy := range proxies {
		// Too soon for the 30 s lease to be the cause.
		harness.Within(t, 5*time.Second, func() error { return envoy.HasHosts("orders") })
	}
	waitSees(t, shop.Service, "orders")
	shopRequests.wait(following, renewed, renewed)
	shopRequests.expectOnlyDeltas(following)
	shopRequests.expectNoErrors(following)
}

func TestHoxtonCallsThroughRibbon(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	old, replacement := harness.StartBackend(t, "old"), harness.StartBackend(t, "replacement")
	lease := server.Eureka().Register(harness.Instance{App: "orders", Addr: old.Addr})
	shop := programs.StartSpringService(t, programs.SpringOptions{Name: "shop", EurekaURL: server.EurekaURL(), Release: programs.Hoxton})
	expectBody(t, shop.Get("/balancer"), "RibbonLoadBalancerClient")
	callsReach := func(backend *harness.Backend) {
		for _, caller := range []programs.HTTPClient{programs.RestTemplate, programs.WebClient, programs.Feign} {
			waitBody(t, shop.Call(caller, "orders", "/"), backend.Name)
		}
	}
	callsReach(old)

	server.Eureka().Register(harness.Instance{App: "orders", Addr: replacement.Addr})
	lease.Cancel()
	callsReach(replacement)
}

func hasBody(reply harness.Reply, want string) error {
	if reply.OK() == nil && reply.Body != want {
		return fmt.Errorf("got %q, want %q", reply.Body, want)
	}
	return reply.OK()
}

func expectBody(t *testing.T, reply harness.Reply, want string) {
	t.Helper()
	harness.Must(t, hasBody(reply, want))
}

// waitBody waits until enough replies in a row have the body that no other backend can be in the rotation.
func waitBody(t *testing.T, request harness.Request, want string) {
	t.Helper()
	harness.Eventually(t, func() error {
		for range 5 {
			if err := hasBody(request.Send(), want); err != nil {
				return err
			}
		}
		return nil
	})
}

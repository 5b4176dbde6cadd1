//go:build soak

package soak_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// fleetSize is how many of the churning instances are registered at a time.
const fleetSize = 400

// startWork keeps the server busy until finish is called. No name is used twice, so whatever is kept per
// instance, service or proxy shows as growth.
func startWork(t *testing.T, server *harness.Server) (finish func()) {
	eureka := server.Eureka()
	for n := range 3 {
		backend := harness.StartBackend(t, fmt.Sprint("orders-", n))
		eureka.Register(harness.Instance{App: "orders", Addr: backend.Addr, Interval: time.Second, Duration: time.Minute})
	}
	link := harness.StartRelay(t, server.XDSAddr)
	var loads []*harness.Load
	for _, variant := range harness.Variants {
		envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{link.Addr}, Variant: variant})
		envoy.WaitRoute("orders")
		loads = append(loads, harness.StartLoad(t, envoy.Request("orders", "/")))
	}

	ctx, stop := context.WithCancel(t.Context())
	var workers sync.WaitGroup
	t.Cleanup(workers.Wait)
	every := func(period time.Duration, what string, do func(n int) error) {
		workers.Go(func() {
			// Late turns are made up, or what the server retains would follow the machine's load.
			n, started := 0, time.Now()
			for ; ctx.Err() == nil; n++ {
				if err := do(n); err != nil {
					t.Errorf("%s %d: %v", what, n, err)
					return
				}
				select {
				case <-time.After(time.Until(started.Add(time.Duration(n+1) * period))):
				case <-ctx.Done():
				}
			}
			t.Logf("%s: %d", what, n)
		})
	}
	every(50*time.Millisecond, "replacements", func(n int) error { return replace(eureka, n) })
	every(200*time.Millisecond, "short-lived proxies", func(n int) error { return visit(server.XDSAddr, n) })
	every(time.Second, "fetches", func(n int) error {
		return eureka.Do(http.MethodGet, []string{"apps", "apps/delta", "vips/" + churning(n*20).App}[n%3], "").OK()
	})
	every(15*time.Second, "cuts of Envoy's link", func(int) error {
		link.Cut()
		link.Heal()
		return nil
	})
	return func() {
		stop()
		workers.Wait()
		for _, load := range loads {
			harness.Must(t, load.Stop().OK())
		}
	}
}

// churning is the nth instance. Every tenth is left to expire.
func churning(n int) harness.Instance {
	instance := harness.Instance{
		App: fmt.Sprint("app-", n/40), ID: fmt.Sprint("instance-", n), Duration: time.Hour,
		Addr: fmt.Sprintf("127.1.%d.%d:9", n>>8&255, n&255), Metadata: map[string]string{"zone": fmt.Sprint("zone-", n%3)},
	}
	if n%10 == 9 {
		instance.Interval, instance.Duration = time.Second, 3*time.Second
	}
	return instance
}

func replace(eureka *harness.Eureka, n int) error {
	instance := churning(n)
	err := eureka.Post(instance).OK()
	if path, ok := map[int]string{1: "", 2: "/status?value=OUT_OF_SERVICE", 3: "/metadata?edited=yes"}[n%10]; ok {
		err = errors.Join(err, eureka.Do(http.MethodPut, instance.Path()+path, "").OK())
	}
	if old := n - fleetSize; old >= 0 && churning(old).Interval == 0 {
		err = errors.Join(err, eureka.Do(http.MethodDelete, churning(old).Path(), "").OK())
	}
	return err
}

// visit connects as a new proxy, takes a response and vanishes without acknowledging it.
func visit(addr string, n int) error {
	conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	if err != nil {
		return err
	}
	name := fmt.Sprint("visitor-", n)
	if err := stream.Send(&discoveryv3.DiscoveryRequest{
		Node:    &corev3.Node{Id: name, UserAgentName: "envoy", Locality: &corev3.Locality{Zone: name}},
		TypeUrl: resource.EndpointType, ResourceNames: []string{"orders", name},
	}); err != nil {
		return err
	}
	_, err = stream.Recv()
	return err
}

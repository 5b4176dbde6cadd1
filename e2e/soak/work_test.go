//go:build soak

package soak_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// fleetSize is how many of the churning instances are registered at a time.
const fleetSize = 400

// work keeps a server busy until finish is called.
type work struct {
	t       *testing.T
	server  *harness.Server
	ctx     context.Context
	stop    func()
	workers sync.WaitGroup
	checks  []func()
}

func newWork(t *testing.T, server *harness.Server) *work {
	w := &work{t: t, server: server}
	w.ctx, w.stop = context.WithCancel(t.Context())
	t.Cleanup(w.workers.Wait)
	return w
}

// every makes up late turns, or what the server retains would follow the machine's load. An error fails the test.
func (w *work) every(period time.Duration, what string, do func(n int) error) {
	w.workers.Go(func() {
		n, started := 0, time.Now()
		for ; w.ctx.Err() == nil; n++ {
			if err := do(n); err != nil && w.ctx.Err() == nil {
				w.t.Errorf("%s %d: %v", what, n, err)
				return
			}
			wait.For(w.ctx, time.Until(started.Add(time.Duration(n+1)*period)))
		}
		w.t.Logf("%s: %d", what, n)
	})
}

// atEnd adds a check for when every worker has stopped.
func (w *work) atEnd(check func()) { w.checks = append(w.checks, check) }

func (w *work) finish() {
	w.stop()
	w.workers.Wait()
	for _, check := range w.checks {
		check()
	}
}

// keepCalling fails the test at its end if any call has failed.
func (w *work) keepCalling(name string, period time.Duration, request harness.Request) {
	harness.Eventually(w.t, func() error { return request.Send().OK() })
	var calls harness.Calls
	w.every(period, "calls to "+name, func(n int) error {
		if request.Method, request.Body = http.MethodGet, ""; n%2 == 1 {
			request.Method, request.Body = http.MethodPost, "{}"
		}
		calls = append(calls, request.Repeat(1)...)
		return nil
	})
	w.atEnd(func() {
		if err := calls.OK(); err != nil {
			w.t.Errorf("calls to %s: %v", name, err)
		} else {
			w.t.Logf("the slowest call to %s took %v", name, slices.MaxFunc(calls, func(a, b harness.Call) int { return cmp.Compare(a.Took, b.Took) }).Took)
		}
	})
}

// noteStalls logs when this process was held up, which tells a busy machine from a fault.
func (w *work) noteStalls() {
	last := time.Now()
	w.every(100*time.Millisecond, "looks at the clock", func(int) error {
		if gap := time.Since(last); gap > time.Second {
			w.t.Logf("the machine stalled for %v, until %s", gap, time.Now().Format(time.TimeOnly))
		}
		last = time.Now()
		return nil
	})
}

// startChurn uses new names all the time, so whatever is kept per instance, service or proxy shows as growth.
func (w *work) startChurn() {
	t, eureka := w.t, w.server.Eureka()
	for n := range 3 {
		backend := harness.StartBackend(t, fmt.Sprint("orders-", n))
		eureka.Register(harness.Instance{App: "orders", Addr: backend.Addr, Interval: time.Second, Duration: time.Minute})
	}
	link := harness.StartRelay(t, w.server.XDSAddr)
	for _, variant := range harness.Variants {
		envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{link.Addr}, Variant: variant})
		w.keepCalling(fmt.Sprint("orders over ", variant), 100*time.Millisecond, envoy.Request("orders", "/"))
	}
	w.every(50*time.Millisecond, "replacements", func(n int) error { return replace(eureka, n) })
	w.every(200*time.Millisecond, "short-lived proxies", func(n int) error { return visit(w.server.XDSAddr, n) })
	w.every(time.Second, "fetches", func(n int) error {
		return eureka.Do(http.MethodGet, []string{"apps", "apps/delta", "vips/" + churning(n*20).App}[n%3], "").OK()
	})
	w.every(15*time.Second, "cuts of Envoy's link", func(int) error {
		link.Cut()
		link.Heal()
		return nil
	})
}

// readTraffic asks as a dashboard and Prometheus would, and fails the test if reports of checkout's calls stop.
func (w *work) readTraffic() {
	w.every(15*time.Second, "readings of traffic", func(n int) error {
		var table traffic.Table
		err := errors.Join(w.server.Get("/metrics/traffic").OK(), w.server.Get("/api/v1/traffic?caller=checkout").JSON(&table))
		if err == nil && n >= 4 && len(table.Rows) != 2 {
			return fmt.Errorf("checkout's calls to ledger and payments are reported as %+v", table.Rows)
		}
		return err
	})
	w.atEnd(func() {
		w.t.Logf("traffic reports: %.0f", w.server.Get("/metrics/traffic").Metric(w.t, "rollcall_traffic_reports_total"))
	})
}

// churning is the nth instance. Every tenth is left to expire.
func churning(n int) harness.Instance {
	instance := harness.Instance{
		App: fmt.Sprint("app-", n/40), ID: fmt.Sprint("instance-", n), Duration: time.Hour,
		Addr: fmt.Sprintf("127.1.%d.%d:9", n>>8&255, n&255), Metadata: map[string]string{"zone": fmt.Sprint("zone-", n%3)},
	}
	if n%10 == 2 {
		// It will be drained, and the record of an override outlasts any soak, so these names must come round again.
		instance.App, instance.ID = "drained", fmt.Sprint("instance-", n%(2*fleetSize))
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

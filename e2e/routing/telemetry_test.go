package routing

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestAccessLogSaysWhoAnsweredAndWhyNobodyDid(t *testing.T) {
	path := filepath.Join(t.TempDir(), "access.log")
	m := startMesh(t, fmt.Sprintf("telemetry: {access-log: {path: %q}}\nsidecars: {terse: {access-log: {requests: failed}}}", path))
	m.add("orders", "orders-1", nil)
	m.register(harness.NewBackend(t, "dead-1"), harness.Instance{App: "dead"})
	start := func(name string) *harness.Envoy {
		envoy := harness.StartEnvoy(t, harness.EnvoyOptions{
			Bootstrap: bootstrap(t, "--xds-addr", m.XDSAddr, "--name", name),
			Args:      []string{"--file-flush-interval-msec", "50"},
		})
		wantStatus(t, envoy.Request("orders", "/a?token=secret"), http.StatusOK)
		wantStatus(t, envoy.Request("dead", "/b"), http.StatusServiceUnavailable)
		return envoy
	}
	type line struct {
		Path, Instance, Error string
		Status                int
	}
	answered := line{Path: "/a", Instance: "orders-1", Error: "-", Status: 200}
	failed := line{Path: "/b", Instance: "dead-1", Error: "UpstreamRetryLimitExceeded,UpstreamConnectionFailure", Status: 503}
	holds := func(log string, want ...line) error {
		var got []line
		for text := range strings.Lines(log) {
			if l := (line{}); json.Unmarshal([]byte(text), &l) == nil {
				got = append(got, l)
			}
		}
		return equal("log", fmt.Sprint(got), fmt.Sprint(want))
	}

	start("any")
	terse := start("terse")
	harness.Eventually(t, func() error { return holds(terse.Log(), failed) })
	harness.Eventually(t, func() error { return holds(harness.ReadFile(t, path), answered, failed) })
}

// collector remembers the service that reported each trace.
type collector struct {
	collectorpb.UnimplementedTraceServiceServer
	reporters sync.Map
}

func (c *collector) Export(_ context.Context, request *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	for _, resource := range request.ResourceSpans {
		for _, attribute := range resource.Resource.Attributes {
			for _, scope := range resource.ScopeSpans {
				for _, span := range scope.Spans {
					if attribute.Key == "service.name" {
						c.reporters.Store(hex.EncodeToString(span.TraceId), attribute.Value.GetStringValue())
					}
				}
			}
		}
	}
	return &collectorpb.ExportTraceServiceResponse{}, nil
}

func TestSpansReachTheCollector(t *testing.T) {
	spans, addr, server := &collector{}, harness.FreeAddr(t), grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(server, spans)
	serveGRPC(t, server, addr)
	m := startMesh(t, fmt.Sprintf(`
telemetry: {tracing: {collector: otel}}
services: {otel: {endpoints: [{address: %q}]}}
gateways: {edge: {expose: [{service: orders}]}}
`, addr))
	orders := m.add("orders", "orders-1", nil)
	gateway := m.gateway()

	for name, request := range map[string]harness.Request{
		"checkout": m.proxy("--name", "checkout", "--services", "orders").Request("orders", "/"),
		"edge":     gateway.Request("any", "/orders/"),
	} {
		wantStatus(t, request, http.StatusOK)
		parent := strings.Split(lastReceived(t, orders).Header.Get("Traceparent"), "-")
		harness.Must(t, equal("parts of traceparent", len(parent), 4))
		harness.Eventually(t, func() error {
			request.Send() // Envoy sends spans in batches
			reporter, _ := spans.reporters.Load(parent[1])
			return equal[any]("reporter of the trace", reporter, name)
		})
	}
	wantStatus(t, gateway.Request("otel", "/otel/"), http.StatusNotFound)
}

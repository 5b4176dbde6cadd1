package routing

import (
	"context"
	"encoding/hex"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// collector remembers a span of each trace.
type collector struct {
	collectorpb.UnimplementedTraceServiceServer
	spans sync.Map
}

type span struct{ reporter, kind, name, parent string }

func (c *collector) Export(_ context.Context, request *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	for _, resource := range request.ResourceSpans {
		for _, attribute := range resource.Resource.Attributes {
			for _, scope := range resource.ScopeSpans {
				for _, s := range scope.Spans {
					if attribute.Key == "service.name" {
						c.spans.Store(hex.EncodeToString(s.TraceId), span{attribute.Value.GetStringValue(), s.Kind.String(), s.Name, hex.EncodeToString(s.ParentSpanId)})
					}
				}
			}
		}
	}
	return &collectorpb.ExportTraceServiceResponse{}, nil
}

// loggingProxy writes its access log promptly.
func (m mesh) loggingProxy(flags ...string) *harness.Envoy {
	m.t.Helper()
	return harness.StartEnvoy(m.t, harness.EnvoyOptions{
		Bootstrap: bootstrap(m.t, append(flags, "--xds-addr", m.XDSAddr)...),
		Args:      []string{"--file-flush-interval-msec", "50"},
	})
}

const callerSpan = "00f067aa0ba902b7"

// tracedCall is a request's tracing headers, and what they say.
type tracedCall struct {
	header       http.Header
	trace, flags string
}

// tracedCalls has each form that callers use. Every trace id starts with the digit.
func tracedCalls(digit int) []tracedCall {
	long, short := fmt.Sprint(digit, strings.Repeat("a", 30)), fmt.Sprint(digit, strings.Repeat("b", 14))
	multi := func(trace string, sampled ...string) http.Header {
		return http.Header{"X-B3-TraceId": {trace}, "X-B3-SpanId": {callerSpan}, "X-B3-Sampled": sampled}
	}
	return []tracedCall{
		{http.Header{"Traceparent": {"00-" + long + "0-" + callerSpan + "-01"}, "B3": {short + "0-" + callerSpan}}, long + "0", "01"},
		{multi(long+"1", "1"), long + "1", "01"},
		{multi(short + "2"), short + "2", "01"},
		{multi(short+"3", "0"), short + "3", "00"},
		{http.Header{"B3": {long + "4-" + callerSpan}}, long + "4", "01"},
		{http.Header{"B3": {short + "5-" + callerSpan + "-d-0123456789abcdef"}}, short + "5", "01"},
		{http.Header{"B3": {long + "6-" + callerSpan + "-0"}}, long + "6", "00"},
	}
}

func TestSpansContinueTheCallersTraceAndNameTheCallee(t *testing.T) {
	spans, addr, server := &collector{}, harness.FreeAddr(t), grpc.NewServer()
	collectorpb.RegisterTraceServiceServer(server, spans)
	serveGRPC(t, server, addr)
	viewPort := harness.FreePort(t)
	m := startMesh(t, fmt.Sprintf(`
telemetry: {tracing: {collector: otel}, access-log: {}}
services: {otel: {endpoints: [{address: %q}]}}
gateways: {edge: {expose: [{service: orders}]}}
views: {canary: {services: {orders: %d}}}
`, addr, viewPort))
	orders := m.add("orders", "orders-1", nil)
	gateway, sidecar := m.loggingProxy("--role", "gateway", "--name", "edge"), m.loggingProxy("--name", "checkout", "--services", "orders")
	client := span{"checkout", "SPAN_KIND_CLIENT", "egress orders", ""}

	for i, test := range []struct {
		proxy   *harness.Envoy
		request harness.Request
		want    span
	}{
		{sidecar, sidecar.Request("orders", "/"), client},
		{sidecar, harness.Request{URL: fmt.Sprint("http://127.0.0.1:", viewPort)}, client},
		{gateway, gateway.Request("any", "/orders/"), span{"edge", "SPAN_KIND_SERVER", "ingress", ""}},
	} {
		harness.Eventually(t, func() error { return test.request.Send().OK() })
		send := func(header http.Header) (trace, flags string) {
			request := test.request
			request.Header = header
			wantStatus(t, request, http.StatusOK)
			got := lastReceived(t, orders).Header
			harness.Must(t, equal("B3 headers at the instance", got.Get("B3")+got.Get("X-Rollcall-B3"), header.Get("B3")))
			parts := strings.Split(got.Get("Traceparent"), "-")
			harness.Must(t, equal("parts of traceparent", len(parts), 4))
			return parts[1], parts[3]
		}
		wantSpan := func(trace string, want span) {
			harness.Eventually(t, func() error {
				test.request.Send() // Envoy sends spans in batches
				got, _ := spans.spans.Load(trace)
				return equal[any]("span of "+trace, got, want)
			})
			harness.Eventually(t, func() error { return harness.Contains(test.proxy.Log(), `"trace_id":"`+trace+`"`) })
		}

		for _, header := range []http.Header{nil, {"X-Request-Id": {"7"}}, {"B3": {"not-an-id"}}} {
			trace, _ := send(header)
			wantSpan(trace, test.want)
		}
		test.want.parent = callerSpan
		for _, call := range tracedCalls(i + 1) {
			trace, flags := send(call.header)
			harness.Must(t, equal(fmt.Sprint("traceparent for ", call.header), strings.TrimLeft(trace, "0")+"-"+flags, call.trace+"-"+call.flags))
			if flags == "01" {
				wantSpan(trace, test.want)
			}
		}
	}
	wantStatus(t, gateway.Request("otel", "/otel/"), http.StatusNotFound)
}

func TestAccessLogHasTheCallersTraceWithTracingOff(t *testing.T) {
	m := startMesh(t, "telemetry: {access-log: {}}")
	m.add("orders", "orders-1", nil)
	sidecar := m.loggingProxy()
	for _, call := range tracedCalls(1) {
		request := sidecar.Request("orders", "/")
		request.Header = call.header
		wantStatus(t, request, http.StatusOK)
		harness.Eventually(t, func() error { return harness.Contains(sidecar.Log(), `"trace_id":"`+call.trace+`"`) })
	}
}

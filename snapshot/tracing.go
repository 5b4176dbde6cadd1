package snapshot

import (
	"cmp"
	"fmt"
	"strings"

	tracev3 "github.com/envoyproxy/go-control-plane/envoy/config/trace/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

func addTracing(manager *hcmv3.HttpConnectionManager, settings *policy.Tracing, proxyName string) {
	collector := collectorCluster(settings)
	manager.Tracing = &hcmv3.HttpConnectionManager_Tracing{
		RandomSampling: &typev3.Percent{Value: *cmp.Or(settings.Percent, new(100.0))},
		Provider: &tracev3.Tracing_Http{
			Name: "envoy.tracers.opentelemetry",
			ConfigType: &tracev3.Tracing_Http_TypedConfig{TypedConfig: pack(&tracev3.OpenTelemetryConfig{
				GrpcService: grpcService(collector.String(), collector.Service),
				ServiceName: proxyName,
			})},
		},
	}
	continueB3(manager)
}

func collectorCluster(settings *policy.Tracing) ClusterName {
	return ClusterName{Service: strings.ToLower(settings.Collector), GRPC: true}
}

// b3Header holds either form of B3 as trace-span-sampled. It never leaves Envoy.
const b3Header = "x-rollcall-b3"

// continueB3 gives a request that has only B3 headers a traceparent, which is all that Envoy's tracer reads.
// A span starts before any filter runs, so format strings have to do the work. They cannot join or cut strings
// inside CEL, but each piece can be conditional and cut to a length.
func continueB3(manager *hcmv3.HttpConnectionManager) {
	const b3 = "request.headers['" + b3Header + "']"
	ifIDs := func(traceDigits int, value string) string {
		// Exact hexadecimal would pass Envoy's limit on the size of a pattern. The tracer checks the digits.
		return fmt.Sprintf("%%CEL(%s.matches('^[0-f]{%d}-[0-f]{16}(-|$)') ? %s : '')", b3, traceDigits, value)
	}
	traceparent := func(traceDigits int) string {
		return ifIDs(traceDigits, "'00-"+strings.Repeat("0", 32-traceDigits)+"'") + "%" +
			ifIDs(traceDigits, b3) + fmt.Sprintf(":%d%%", traceDigits+len("-")+16) +
			ifIDs(traceDigits, "("+b3+".matches('^[^-]*-[^-]*-(0|false)(-|$)') ? '-00' : '-01')") + "%"
	}
	mutateEarly(manager, "continue-b3",
		writeHeader(b3Header, always, requestHeader("x-b3-traceid")+"-"+requestHeader("x-b3-spanid")+"-"+requestHeader("x-b3-sampled")),
		writeHeader(b3Header, always, requestHeader("b3")),
		writeHeader("traceparent", ifAbsent, traceparent(32)+traceparent(16)),
		removeHeader(b3Header),
	)
}

package snapshot

import (
	"net/http"
	"slices"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	celv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/filters/cel/v3"
	grpclogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/grpc/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tracingv3 "github.com/envoyproxy/go-control-plane/envoy/type/tracing/v3"
)

// An inbound sidecar answers 503 where its application refuses or drops a connection. It says which in failureHeader,
// so that the caller's proxy can treat the reply as it would have treated the failure.
const (
	failureHeader = "x-rollcall-failure"
	notConnected  = "connect"
	noResponse    = "reset"

	// UnreachedTag marks a proxy's report of an attempt that an inbound sidecar could not pass to its application.
	UnreachedTag = "unreached"
)

// failureReplies are an inbound sidecar's. Envoy applies them after routes have removed the application's own copies.
func failureReplies() []*hcmv3.ResponseMapper {
	mark := func(failure string, flags ...string) *hcmv3.ResponseMapper {
		return &hcmv3.ResponseMapper{Filter: responseFlags(flags...), HeadersToAdd: []*corev3.HeaderValueOption{setHeader(failureHeader, failure)}}
	}
	// Envoy answers 507 if a body outgrows its buffer while a retry waits. The sidecar retries only what never arrived.
	overflow := mark(notConnected)
	overflow.Filter, overflow.StatusCode = hasStatus(http.StatusInsufficientStorage), count(http.StatusServiceUnavailable)
	return []*hcmv3.ResponseMapper{mark(notConnected, "UF"), overflow, mark(noResponse, "UC", "UR", "UPE")}
}

// retryPastSidecars has a caller's routes retry what an inbound sidecar marks. The mark goes no further: an
// application that relayed it would have its own caller repeat a request that it has acted on.
func retryPastSidecars(table *routev3.RouteConfiguration) {
	table.ResponseHeadersToRemove = append(table.ResponseHeadersToRemove, failureHeader)
	table.RequestHeadersToRemove = append(table.RequestHeadersToRemove, checkHeader)
	for _, host := range table.VirtualHosts {
		for _, route := range host.Routes {
			retries := route.GetRoute().GetRetryPolicy()
			if retries == nil || retries.RetriableHeaders != nil { // routes may share one
				continue
			}
			retries.RetriableHeaders = []*routev3.HeaderMatcher{headerIs(failureHeader, exactly(notConnected))}
			if slices.Contains(strings.Split(retries.RetryOn, ","), "reset") {
				retries.RetriableHeaders = append(retries.RetriableHeaders, headerIs(failureHeader, exactly(noResponse)))
			}
			retries.RetryOn += ",retriable-headers"
		}
	}
}

// unreachedReports are failedConnectionReports for the attempts that got as far as an inbound sidecar.
func unreachedReports() *accesslogv3.AccessLog {
	marked := extension("envoy.access_loggers.extension_filters.cel", &celv3.ExpressionFilter{
		Expression: "response.headers['" + failureHeader + "'] == '" + notConnected + "'",
	})
	// The first filter spares other replies the expression. It reads an HTTP 503 as this status too.
	log := reports(&accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_AndFilter{AndFilter: &accesslogv3.AndFilter{
		Filters: []*accesslogv3.AccessLogFilter{
			{FilterSpecifier: &accesslogv3.AccessLogFilter_GrpcStatusFilter{GrpcStatusFilter: &accesslogv3.GrpcStatusFilter{
				Statuses: []accesslogv3.GrpcStatusFilter_Status{accesslogv3.GrpcStatusFilter_UNAVAILABLE},
			}}},
			{FilterSpecifier: &accesslogv3.AccessLogFilter_ExtensionFilter{ExtensionFilter: &accesslogv3.ExtensionFilter{
				Name: marked.Name, ConfigType: &accesslogv3.ExtensionFilter_TypedConfig{TypedConfig: marked.TypedConfig},
			}}},
		},
	}}})
	var config grpclogv3.TcpGrpcAccessLogConfig
	_ = log.GetTypedConfig().UnmarshalTo(&config) // it has just been marshalled
	config.CommonConfig.CustomTags = append(config.CommonConfig.CustomTags, &tracingv3.CustomTag{
		Tag: UnreachedTag, Type: &tracingv3.CustomTag_Literal_{Literal: &tracingv3.CustomTag_Literal{Value: "true"}},
	})
	log.ConfigType = &accesslogv3.AccessLog_TypedConfig{TypedConfig: pack(&config)}
	return log
}

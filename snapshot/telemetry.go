package snapshot

import (
	"cmp"
	"net/http"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tracev3 "github.com/envoyproxy/go-control-plane/envoy/config/trace/v3"
	filev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/file/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// logFields leave out the query, which may hold secrets.
var logFields = map[string]string{
	"time":        "%START_TIME%",
	"request_id":  "%REQ(X-REQUEST-ID)%",
	"caller":      "%DOWNSTREAM_REMOTE_ADDRESS%",
	"method":      "%REQ(:METHOD)%",
	"host":        "%REQ(:AUTHORITY)%",
	"path":        "%PATH(NQ:ORIG_OR_PATH)%",
	"status":      "%RESPONSE_CODE%",
	"grpc_status": "%GRPC_STATUS_NUMBER%",
	"duration_ms": "%DURATION%",
	"bytes":       "%BYTES_SENT%",
	"cluster":     "%UPSTREAM_CLUSTER_RAW%",
	"instance":    "%UPSTREAM_METADATA(" + ownNamespace + ":" + instanceKey + ")%",
	"address":     "%UPSTREAM_HOST%",
	"attempts":    "%UPSTREAM_REQUEST_ATTEMPT_COUNT%",
	"error":       "%RESPONSE_FLAGS_LONG%",
	"detail":      "%RESPONSE_CODE_DETAILS%",
}

func accessLogs(settings *policy.AccessLog) []*accesslogv3.AccessLog {
	if settings == nil || settings.Requests == policy.LogNone {
		return nil
	}
	fields := &structpb.Struct{Fields: map[string]*structpb.Value{}}
	for name, value := range logFields {
		fields.Fields[name] = structpb.NewStringValue(value)
	}
	format := &corev3.SubstitutionFormatString{Format: &corev3.SubstitutionFormatString_JsonFormat{JsonFormat: fields}}
	sink := extension("envoy.access_loggers.stdout", &streamv3.StdoutAccessLog{
		AccessLogFormat: &streamv3.StdoutAccessLog_LogFormat{LogFormat: format},
	})
	if settings.Path != "" {
		sink = extension("envoy.access_loggers.file", &filev3.FileAccessLog{
			Path:            settings.Path,
			AccessLogFormat: &filev3.FileAccessLog_LogFormat{LogFormat: format},
		})
	}
	log := &accesslogv3.AccessLog{Name: sink.Name, ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: sink.TypedConfig}}
	if settings.Requests == policy.LogFailed {
		log.Filter = failedRequests()
	}
	return []*accesslogv3.AccessLog{log}
}

func failedRequests() *accesslogv3.AccessLogFilter {
	serverError := &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_StatusCodeFilter{
		StatusCodeFilter: &accesslogv3.StatusCodeFilter{Comparison: &accesslogv3.ComparisonFilter{
			Op:    accesslogv3.ComparisonFilter_GE,
			Value: &corev3.RuntimeUInt32{DefaultValue: http.StatusInternalServerError},
		}},
	}}
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_OrFilter{
		OrFilter: &accesslogv3.OrFilter{Filters: []*accesslogv3.AccessLogFilter{serverError, responseFlags()}},
	}}
}

func tracing(settings *policy.Tracing, proxyName string) *hcmv3.HttpConnectionManager_Tracing {
	if settings == nil {
		return nil
	}
	collector := collectorCluster(settings)
	return &hcmv3.HttpConnectionManager_Tracing{
		RandomSampling: &typev3.Percent{Value: *cmp.Or(settings.Percent, new(100.0))},
		Provider: &tracev3.Tracing_Http{
			Name: "envoy.tracers.opentelemetry",
			ConfigType: &tracev3.Tracing_Http_TypedConfig{TypedConfig: pack(&tracev3.OpenTelemetryConfig{
				GrpcService: grpcService(collector.String(), collector.Service),
				ServiceName: proxyName,
			})},
		},
	}
}

func collectorCluster(settings *policy.Tracing) ClusterName {
	return ClusterName{Service: strings.ToLower(settings.Collector), GRPC: true}
}

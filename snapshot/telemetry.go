package snapshot

import (
	"maps"
	"net/http"
	"slices"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	filev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/file/v3"
	streamv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stream/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

var connectionLogFields = map[string]string{
	"time":        "%START_TIME%",
	"caller":      "%DOWNSTREAM_REMOTE_ADDRESS%",
	"duration_ms": "%DURATION%",
	"bytes":       "%BYTES_SENT%",
	"cluster":     "%UPSTREAM_CLUSTER_RAW%",
	"instance":    "%UPSTREAM_METADATA(" + ownNamespace + ":" + instanceKey + ")%",
	"address":     "%UPSTREAM_HOST%",
	"attempts":    "%UPSTREAM_REQUEST_ATTEMPT_COUNT%",
	"error":       "%RESPONSE_FLAGS_LONG%",
	"cause":       "%UPSTREAM_TRANSPORT_FAILURE_REASON%",
}

// requestLogFields leave out the query, which may hold secrets.
func requestLogFields(traceID string) map[string]string {
	fields := map[string]string{
		"request_id":  "%REQ(X-REQUEST-ID)%",
		"trace_id":    traceID,
		"method":      "%REQ(:METHOD)%",
		"host":        "%REQ(:AUTHORITY)%",
		"path":        "%PATH(NQ:ORIG_OR_PATH)%",
		"status":      "%RESPONSE_CODE%",
		"grpc_status": "%GRPC_STATUS_NUMBER%",
		"detail":      "%RESPONSE_CODE_DETAILS%",
	}
	maps.Copy(fields, connectionLogFields)
	return fields
}

func (p *Proxy) addTelemetry(manager *hcmv3.HttpConnectionManager) {
	const traceKey = "trace"
	traceID := captured(traceKey)
	if p.telemetry.Tracing != nil {
		addTracing(manager, p.telemetry.Tracing, p.class.Name)
		traceID = "%TRACE_ID%"
	}
	manager.AccessLog = accessLogs(p.telemetry.AccessLog, requestLogFields(traceID), failedRequests())
	if manager.AccessLog != nil && p.telemetry.Tracing == nil {
		// Applications may trace by themselves. The last rule that matches wins.
		manager.HttpFilters = slices.Insert(manager.HttpFilters, 0, captureFilter("capture-trace",
			captureRule(traceKey, "x-b3-traceid", `([0-9a-f]+)`),
			captureRule(traceKey, "b3", `([0-9a-f]+)-.*`),
			captureRule(traceKey, "traceparent", `..-([0-9a-f]+)-.*`),
		))
	}
}

func isOn(log *policy.AccessLog) bool { return log != nil && log.Requests != policy.LogNone }

// accessLogs returns a JSON log with the fields, or nil if it is off. failed says what counts as a failure.
func accessLogs(settings *policy.AccessLog, logFields map[string]string, failed *accesslogv3.AccessLogFilter) []*accesslogv3.AccessLog {
	if !isOn(settings) {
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
		log.Filter = failed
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

// responseFlags matches requests with any of the flags, or with any flag at all if none is given.
func responseFlags(flags ...string) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ResponseFlagFilter{
		ResponseFlagFilter: &accesslogv3.ResponseFlagFilter{Flags: flags},
	}}
}

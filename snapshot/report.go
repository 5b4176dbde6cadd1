package snapshot

import (
	"sync"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	grpclogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/grpc/v3"
	tracingv3 "github.com/envoyproxy/go-control-plane/envoy/type/tracing/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// ContentTypeTag is the tag of a report that tells a gRPC call from others.
const ContentTypeTag = "content-type"

// leastWait is how long a call must have gone unanswered for its end to say anything about the instance.
const leastWait = 250 * time.Millisecond

// unansweredReports tells Rollcall of each call that timed out, or whose caller gave up before any answer.
// Envoy learns nothing from a caller that hangs up, so one that sends a request at a time would go on reaching a
// frozen instance.
var unansweredReports = sync.OnceValue(func() *accesslogv3.AccessLog {
	return reports(allOf(tookAtLeast(leastWait), anyOf(responseFlags("UT"), statusIs(accesslogv3.ComparisonFilter_EQ, 0))))
})

// failedConnectionReports tells Rollcall of each attempt that got no connection. Envoy has one cap for all ejections,
// and least request prefers the dead instances that are past it, since they look idle. Failed checks have no cap.
var failedConnectionReports = sync.OnceValue(func() *accesslogv3.AccessLog {
	return reports(responseFlags("UF"))
})

// reports uses the kind of log that is meant for connections, whose entries hold no path or query.
func reports(filter *accesslogv3.AccessLogFilter) *accesslogv3.AccessLog {
	return &accesslogv3.AccessLog{
		Name:   "envoy.access_loggers.tcp_grpc",
		Filter: filter,
		ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: pack(&grpclogv3.TcpGrpcAccessLogConfig{
			CommonConfig: &grpclogv3.CommonGrpcAccessLogConfig{
				LogName: "unanswered", GrpcService: grpcService(XDSCluster, ""), TransportApiVersion: corev3.ApiVersion_V3,
				// Each entry is sent at once, so the timer has nothing to do.
				BufferSizeBytes: count(0), BufferFlushInterval: durationpb.New(time.Minute),
				CustomTags: []*tracingv3.CustomTag{{
					Tag: ContentTypeTag, Type: &tracingv3.CustomTag_RequestHeader{RequestHeader: &tracingv3.CustomTag_Header{Name: "content-type"}},
				}},
			},
		})},
	}
}

// CanCheck reports whether the cluster's check of suspects suits an endpoint that was sent such a call.
// A gRPC server would fail a check over HTTP/1.1 though it is alive.
func (s Service) CanCheck(name ClusterName, grpc bool) bool {
	return !grpc || s.protocol(name, Sidecar) == policy.HTTP2
}

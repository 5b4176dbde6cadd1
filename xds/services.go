package xds

import (
	"context"
	"slices"
	"strings"

	alsv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	clusterservice "github.com/envoyproxy/go-control-plane/envoy/service/cluster/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	endpointservice "github.com/envoyproxy/go-control-plane/envoy/service/endpoint/v3"
	listenerservice "github.com/envoyproxy/go-control-plane/envoy/service/listener/v3"
	lrsv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	routeservice "github.com/envoyproxy/go-control-plane/envoy/service/route/v3"
	secretservice "github.com/envoyproxy/go-control-plane/envoy/service/secret/v3"
	statusv3 "github.com/envoyproxy/go-control-plane/envoy/service/status/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// everyType stands in for the one type of a separate service on an aggregated stream.
const everyType = snapshot.TypeCount

// discoveryServices lists the type that each service carries. Only their streaming methods are implemented.
var discoveryServices = []struct {
	desc  grpc.ServiceDesc
	unary any
	only  snapshot.Type
}{
	{discoveryv3.AggregatedDiscoveryService_ServiceDesc, nil, everyType},
	{clusterservice.ClusterDiscoveryService_ServiceDesc, clusterservice.UnimplementedClusterDiscoveryServiceServer{}, snapshot.Clusters},
	{endpointservice.EndpointDiscoveryService_ServiceDesc, endpointservice.UnimplementedEndpointDiscoveryServiceServer{}, snapshot.Endpoints},
	{listenerservice.ListenerDiscoveryService_ServiceDesc, listenerservice.UnimplementedListenerDiscoveryServiceServer{}, snapshot.Listeners},
	{routeservice.RouteDiscoveryService_ServiceDesc, routeservice.UnimplementedRouteDiscoveryServiceServer{}, snapshot.Routes},
	{secretservice.SecretDiscoveryService_ServiceDesc, secretservice.UnimplementedSecretDiscoveryServiceServer{}, snapshot.Secrets},
}

// Register adds the discovery services, CSDS, proxies' reports and the health service to a gRPC server. Their streams end when ctx does.
// An interceptor may end one by cancelling its context, and a cause that is a gRPC status reaches the client.
func (s *Server) Register(ctx context.Context, to grpc.ServiceRegistrar) {
	for _, service := range discoveryServices {
		service.desc.Streams = slices.Clone(service.desc.Streams)
		for i, method := range service.desc.Streams {
			variant := StateOfTheWorld
			if strings.HasPrefix(method.StreamName, "Delta") {
				variant = Delta
			}
			service.desc.Streams[i].Handler = func(_ any, wire grpc.ServerStream) error { return s.serve(wire, variant, service.only, ctx.Done()) }
		}
		to.RegisterService(&service.desc, service.unary)
	}
	statusv3.RegisterClientStatusDiscoveryServiceServer(to, clientStatus{s})
	if s.opts.OnUnanswered != nil {
		alsv3.RegisterAccessLogServiceServer(to, reports{onCall: s.opts.OnUnanswered, stopping: ctx.Done()})
	}
	if s.opts.OnTraffic != nil {
		in := newIntake(s.opts.OnTraffic)
		to.RegisterService(statsService(in), nil)
		lrsv3.RegisterLoadReportingServiceServer(to, loadReports{intake: in, stopping: ctx.Done()})
	}
	if s.opts.OnStopped != nil {
		s.registerStopped(to)
	}
	grpc_health_v1.RegisterHealthServer(to, health{gate: s.opts.Gate, stopping: ctx.Done()})
}

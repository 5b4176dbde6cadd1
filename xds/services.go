package xds

import (
	"context"

	alsv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	clusterservice "github.com/envoyproxy/go-control-plane/envoy/service/cluster/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	endpointservice "github.com/envoyproxy/go-control-plane/envoy/service/endpoint/v3"
	listenerservice "github.com/envoyproxy/go-control-plane/envoy/service/listener/v3"
	routeservice "github.com/envoyproxy/go-control-plane/envoy/service/route/v3"
	secretservice "github.com/envoyproxy/go-control-plane/envoy/service/secret/v3"
	statusv3 "github.com/envoyproxy/go-control-plane/envoy/service/status/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// everyType stands in for the one type of a separate service on an aggregated stream.
const everyType = snapshot.TypeCount

// discovery leads every streaming method of the discovery services to the one engine.
type discovery struct {
	clusterservice.UnimplementedClusterDiscoveryServiceServer
	endpointservice.UnimplementedEndpointDiscoveryServiceServer
	listenerservice.UnimplementedListenerDiscoveryServiceServer
	routeservice.UnimplementedRouteDiscoveryServiceServer
	secretservice.UnimplementedSecretDiscoveryServiceServer

	server   *Server
	stopping <-chan struct{}
}

// Register adds the discovery services, CSDS, proxies' reports and the health service to a gRPC server. Their streams end when ctx does.
// An interceptor may end one by cancelling its context, and a cause that is a gRPC status reaches the client.
func (s *Server) Register(ctx context.Context, to grpc.ServiceRegistrar) {
	d := &discovery{server: s, stopping: ctx.Done()}
	discoveryv3.RegisterAggregatedDiscoveryServiceServer(to, d)
	clusterservice.RegisterClusterDiscoveryServiceServer(to, d)
	endpointservice.RegisterEndpointDiscoveryServiceServer(to, d)
	listenerservice.RegisterListenerDiscoveryServiceServer(to, d)
	routeservice.RegisterRouteDiscoveryServiceServer(to, d)
	secretservice.RegisterSecretDiscoveryServiceServer(to, d)
	statusv3.RegisterClientStatusDiscoveryServiceServer(to, clientStatus{s})
	if s.opts.OnUnanswered != nil {
		alsv3.RegisterAccessLogServiceServer(to, reports{onCall: s.opts.OnUnanswered, stopping: ctx.Done()})
	}
	if s.opts.OnStopped != nil {
		s.registerStopped(to)
	}
	grpc_health_v1.RegisterHealthServer(to, health{gate: s.opts.Gate, stopping: ctx.Done()})
}

func (d *discovery) StreamAggregatedResources(s discoveryv3.AggregatedDiscoveryService_StreamAggregatedResourcesServer) error {
	return d.serve(s, StateOfTheWorld, everyType)
}

func (d *discovery) DeltaAggregatedResources(s discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResourcesServer) error {
	return d.serve(s, Delta, everyType)
}

func (d *discovery) StreamClusters(s clusterservice.ClusterDiscoveryService_StreamClustersServer) error {
	return d.serve(s, StateOfTheWorld, snapshot.Clusters)
}

func (d *discovery) DeltaClusters(s clusterservice.ClusterDiscoveryService_DeltaClustersServer) error {
	return d.serve(s, Delta, snapshot.Clusters)
}

func (d *discovery) StreamEndpoints(s endpointservice.EndpointDiscoveryService_StreamEndpointsServer) error {
	return d.serve(s, StateOfTheWorld, snapshot.Endpoints)
}

func (d *discovery) DeltaEndpoints(s endpointservice.EndpointDiscoveryService_DeltaEndpointsServer) error {
	return d.serve(s, Delta, snapshot.Endpoints)
}

func (d *discovery) StreamListeners(s listenerservice.ListenerDiscoveryService_StreamListenersServer) error {
	return d.serve(s, StateOfTheWorld, snapshot.Listeners)
}

func (d *discovery) DeltaListeners(s listenerservice.ListenerDiscoveryService_DeltaListenersServer) error {
	return d.serve(s, Delta, snapshot.Listeners)
}

func (d *discovery) StreamRoutes(s routeservice.RouteDiscoveryService_StreamRoutesServer) error {
	return d.serve(s, StateOfTheWorld, snapshot.Routes)
}

func (d *discovery) DeltaRoutes(s routeservice.RouteDiscoveryService_DeltaRoutesServer) error {
	return d.serve(s, Delta, snapshot.Routes)
}

func (d *discovery) StreamSecrets(s secretservice.SecretDiscoveryService_StreamSecretsServer) error {
	return d.serve(s, StateOfTheWorld, snapshot.Secrets)
}

func (d *discovery) DeltaSecrets(s secretservice.SecretDiscoveryService_DeltaSecretsServer) error {
	return d.serve(s, Delta, snapshot.Secrets)
}

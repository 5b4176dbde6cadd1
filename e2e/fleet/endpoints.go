package fleet

import (
	"context"
	"fmt"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	endpointservice "github.com/envoyproxy/go-control-plane/envoy/service/endpoint/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const endpointsType = "type.googleapis.com/envoy.config.endpoint.v3.ClusterLoadAssignment"

// endpointVersions returns the version that a node gives a new proxy for each service's endpoints.
func endpointVersions(node *harness.Server, services []string) (map[string]string, error) {
	conn, err := grpc.NewClient(node.XDSAddr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	stream, err := endpointservice.NewEndpointDiscoveryServiceClient(conn).DeltaEndpoints(ctx)
	if err != nil {
		return nil, err
	}
	request := &discoveryv3.DeltaDiscoveryRequest{
		Node: &corev3.Node{Id: "observer", UserAgentName: "envoy"}, TypeUrl: endpointsType, ResourceNamesSubscribe: services,
	}
	versions := map[string]string{}
	for len(versions) < len(services) {
		if err := stream.Send(request); err != nil {
			return nil, err
		}
		response, err := stream.Recv()
		if err != nil {
			return nil, err
		}
		for _, resource := range response.Resources {
			if resource.Version == "" {
				return nil, fmt.Errorf("the endpoints of %s have no version", resource.Name)
			}
			versions[resource.Name] = resource.Version
		}
		request = &discoveryv3.DeltaDiscoveryRequest{TypeUrl: endpointsType, ResponseNonce: response.Nonce}
	}
	return versions, nil
}

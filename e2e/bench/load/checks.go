package load

import (
	"context"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// CheckRates is how often in a second one Envoy checks a suspect, by the cluster that it is sent for the service:
// once it has called the service, and until then.
func CheckRates(t harness.T, xdsAddr, service string) (calling, idle float64) {
	conn, err := grpc.NewClient(xdsAddr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	harness.Must(t, err)
	defer conn.Close()
	ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
	defer cancel()
	stream, err := discoveryv3.NewAggregatedDiscoveryServiceClient(conn).StreamAggregatedResources(ctx)
	harness.Must(t, err)
	harness.Must(t, stream.Send(&discoveryv3.DiscoveryRequest{Node: sidecarNode("checker"), TypeUrl: resource.ClusterType, ResourceNames: []string{service}}))
	response, err := stream.Recv()
	harness.Must(t, err)
	var cluster clusterv3.Cluster
	for _, body := range response.Resources {
		harness.Must(t, body.UnmarshalTo(&cluster))
	}
	if len(cluster.HealthChecks) != 1 {
		t.Fatalf("the cluster of %s has %d health checks", service, len(cluster.HealthChecks))
	}
	check := cluster.HealthChecks[0]
	stretch := 1 + float64(check.IntervalJitterPercent)/100/2 // each wait is longer by up to the jitter
	return 1 / (stretch * check.Interval.AsDuration().Seconds()), 1 / (stretch * check.NoTrafficInterval.AsDuration().Seconds())
}

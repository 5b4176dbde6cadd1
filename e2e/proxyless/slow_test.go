package proxyless

import (
	"time"

	"google.golang.org/grpc/balancer"
	_ "google.golang.org/grpc/xds" // registers the balancer that is wrapped here
)

// grpc-go starts to use a route a moment before it sets up the route's cluster, and fails the calls in between.
// Stretching that moment, as a busy machine does now and then, makes sure that the scenarios' calls fall into it.
func init() {
	builder := balancer.Get("xds_cluster_manager_experimental")
	balancer.Register(slowBuilder{builder, builder.(balancer.ConfigParser)})
}

type slowBuilder struct {
	balancer.Builder
	balancer.ConfigParser
}

func (b slowBuilder) Build(conn balancer.ClientConn, options balancer.BuildOptions) balancer.Balancer {
	return slowBalancer{b.Builder.Build(conn, options)}
}

type slowBalancer struct{ balancer.Balancer }

func (b slowBalancer) UpdateClientConnState(state balancer.ClientConnState) error {
	time.Sleep(30 * time.Millisecond)
	return b.Balancer.UpdateClientConnState(state)
}

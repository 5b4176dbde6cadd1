package snapshot

import (
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
)

func (s Service) setHealthChecks(cluster *clusterv3.Cluster) {
	if s.HealthPath == "" {
		return
	}
	check := s.Policy.HealthCheck
	// Otherwise an instance that has cancelled keeps its traffic until it fails a check.
	cluster.IgnoreHealthOnHostRemoval = true
	cluster.HealthChecks = []*corev3.HealthCheck{{
		Timeout:  durationpb.New(*check.Timeout),
		Interval: durationpb.New(*check.Interval),
		// Most sidecars never call most services.
		NoTrafficInterval:  durationpb.New(6 * *check.Interval),
		UnhealthyThreshold: count(*check.Failures),
		HealthyThreshold:   count(1),
		HealthChecker: &corev3.HealthCheck_HttpHealthCheck_{HttpHealthCheck: &corev3.HealthCheck_HttpHealthCheck{
			Path:             s.HealthPath,
			ExpectedStatuses: []*typev3.Int64Range{{Start: 200, End: 300}},
		}},
	}}
}

package snapshot

import (
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Cluster says how a proxy of the class connects to, and chooses among, the endpoints of the same name.
func (s Service) Cluster(name ClusterName, class Class) *Resource {
	role := class.Role
	cluster := &clusterv3.Cluster{
		Name:                 name.String(),
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS},
		EdsClusterConfig:     &clusterv3.Cluster_EdsClusterConfig{EdsConfig: class.Discovery.source()},
		CircuitBreakers:      circuitBreakers(s.Policy.Limits),
	}
	if role == Proxyless {
		if class.EjectsOutliers {
			cluster.OutlierDetection = proxylessOutlierDetection(s.Policy.Outliers)
		}
		setProxylessBalancing(cluster, s.Policy)
		cluster.LrsServer = sameServer
		if s.UsesMutualTLS(class) {
			cluster.TransportSocket = s.proxylessMutualTLS()
		}
	} else {
		setBalancing(cluster, s.Policy)
		s.setConnections(cluster, name, role)
		s.setHealthChecks(cluster, s.protocol(name, role), class.ChecksSuspects)
		if s.UsesMutualTLS(class) {
			cluster.TransportSocketMatches = slices.Insert(cluster.TransportSocketMatches, 0, s.mutualTLSMatch(class.Discovery))
			for _, check := range cluster.HealthChecks {
				checkPastSidecars(check)
			}
		}
		cluster.UpstreamBindConfig = unacknowledgedLimit(*s.Policy.Timeouts.Unacknowledged)
		cluster.OutlierDetection = outlierDetection(s.Policy, name)
		if strings.Contains(cluster.Name, ".") {
			cluster.AltStatName = StatName(cluster.Name)
		}
	}
	return newResource(Clusters, cluster.Name, cluster, Ref{Endpoints, cluster.Name})
}

func circuitBreakers(limits policy.Limits) *clusterv3.CircuitBreakers {
	breakers := &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
		MaxConnections:     count(*limits.Connections),
		MaxPendingRequests: count(*limits.Pending),
		MaxRequests:        count(*limits.Requests),
		// When most instances die, nearly every request needs a retry at once. Envoy's own limit is 3.
		MaxRetries: count(*limits.Requests),
	}}}
	if limits.ConnectionsPerInstance != nil {
		breakers.PerHostThresholds = []*clusterv3.CircuitBreakers_Thresholds{{MaxConnections: count(*limits.ConnectionsPerInstance)}}
	}
	return breakers
}

// StatName is a cluster's name in Envoy's statistics, which it splits at dots.
func StatName(cluster string) string { return strings.ReplaceAll(cluster, ".", "_") }

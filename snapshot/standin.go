package snapshot

import (
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
)

// StandIn returns what to offer a proxy that has rejected a cluster, or nil if there is nothing else. The likely
// cause is a TLS file that the proxy lacks, so it has the TLS settings that the proxy has accepted for the service,
// or else trusts nobody and serves the plain instances. accepted finds a cluster that the proxy has, or nil.
func StandIn(rejected *Resource, accepted func(name string) *Resource) *Resource {
	cluster := withTLS(rejected)
	if cluster == nil {
		return nil
	}
	name, _ := ParseClusterName(rejected.Name)
	secure := forSecureEndpoints(trustingNobody())
	if main := withTLS(accepted(name.Service)); main != nil {
		secure = main.TransportSocketMatches
	}
	// The match for secure endpoints is the last. One for inbound sidecars may precede it, and names no file.
	cluster.TransportSocketMatches[len(cluster.TransportSocketMatches)-1] = secure[len(secure)-1]
	if standIn := newResource(Clusters, rejected.Name, cluster, rejected.Needs...); standIn.Version != rejected.Version {
		return standIn
	}
	return nil
}

// withTLS returns nil unless the resource is a cluster with settings for secure endpoints.
func withTLS(resource *Resource) *clusterv3.Cluster {
	var cluster clusterv3.Cluster
	if resource == nil || resource.Body.UnmarshalTo(&cluster) != nil || cluster.TransportSocketMatches == nil {
		return nil
	}
	return &cluster
}

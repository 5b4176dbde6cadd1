package snapshot

import (
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
)

// droppedByPlaceholder is the response flag of a request to a Placeholder.
const droppedByPlaceholder = "UDO"

// FetchesOnDemand reports whether the class asks for each service's cluster on first use.
func (c Class) FetchesOnDemand() bool { return c.Role == Sidecar && c.services == OnDemand }

// Placeholder is the cluster for a name that is no service's. It drops every request, which a sidecar answers with
// its 404. Envoy asks for a missing cluster only once, and makes each later request wait 5 s for a second answer.
func Placeholder(name string) *Resource {
	return newResource(Clusters, name, &clusterv3.Cluster{
		Name:        name,
		AltStatName: "Placeholder",
		LoadAssignment: &endpointv3.ClusterLoadAssignment{ClusterName: name, Policy: &endpointv3.ClusterLoadAssignment_Policy{
			DropOverloads: []*endpointv3.ClusterLoadAssignment_Policy_DropOverload{
				{Category: "unknown", DropPercentage: &typev3.FractionalPercent{Numerator: 100}},
			},
		}},
	})
}

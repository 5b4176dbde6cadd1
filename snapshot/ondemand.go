package snapshot

import (
	"iter"
	"net/http"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	ondemandv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/on_demand/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
)

// droppedByPlaceholder is the response flag of a request to a Placeholder.
const droppedByPlaceholder = "UDO"

// FetchesOnDemand reports whether the class asks for each service's cluster on first use.
func (c Class) FetchesOnDemand() bool { return c.Role == Sidecar && c.services == OnDemand }

// ListsGRPCPorts reports whether the proxy's route table names the services that have a gRPC port. Any other sidecar
// can tell by its clusters. One that fetches them may have a service's plain cluster a moment before its gRPC cluster.
func (p *Proxy) ListsGRPCPorts() bool { return p.onDemand }

func (p *Proxy) withGRPCPorts(services func(string) Service, names iter.Seq[string]) (found []string) {
	if p.ListsGRPCPorts() {
		for name := range names {
			if services(name).GRPCPort {
				found = append(found, name)
			}
		}
	}
	return found
}

// fetchTimeout is how long the first call to a service waits for Rollcall. It outlasts a move from a server that has died.
const fetchTimeout = 5 * time.Second

func (p *Proxy) fetchingFilter() *hcmv3.HttpFilter {
	return httpFilter("envoy.filters.http.on_demand", &ondemandv3.OnDemand{
		Odcds: &ondemandv3.OnDemandCds{Source: p.class.Discovery.source(), Timeout: durationpb.New(fetchTimeout)},
	})
}

// unfetchedReply is for a call that has no cluster although its service may exist: Rollcall did not answer, or the
// request's trailers came, at which Envoy stops waiting. An application would take a 404 to mean that a thing is gone.
// Calls that the routes refuse have no cluster either, so a quick one counts only if it is an upload to a plain name.
func unfetchedReply() *hcmv3.ResponseMapper {
	notLocalhost := headerIs(":authority", matching(outsideHost))
	notLocalhost.InvertMatch = true
	isUpload := allOf(
		hasHeader(headerIs(":method", matching("POST|PUT|PATCH"))),
		hasHeader(headerIs(":authority", matching(`[\w-]+\.?(:\d*)?`))), hasHeader(notLocalhost),
	)
	return &hcmv3.ResponseMapper{
		Filter:     allOf(responseFlags("NC"), anyOf(tookAtLeast(fetchTimeout-time.Second), isUpload)),
		StatusCode: count(http.StatusServiceUnavailable),
		Body:       inline("this sidecar has yet to get the service from Rollcall; the request reached no instance\n"),
	}
}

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

package snapshot

import (
	"slices"
	"strings"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	leastrequestv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/least_request/v3"
	roundrobinv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/round_robin/v3"
	localityv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/load_balancing_policies/wrr_locality/v3"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// TargetService returns the service that xds:///target names. Letter case and a port do not count.
func TargetService(target string) (name string, ok bool) {
	name, port, hasPort := strings.Cut(strings.ToLower(target), ":")
	_, validPort := address.ParsePort(port)
	return name, IsServiceName(name) && hasPort == validPort
}

// ProxylessListener leads gRPC from a target, whose name it must have exactly, to the service's routes.
func (s Service) ProxylessListener(target string) *Resource {
	var filters []*hcmv3.HttpFilter
	if slices.ContainsFunc(s.Policy.Rules(), hasFaults) {
		filters = append(filters, httpFilter(faultFilter, &faultv3.HTTPFault{}))
	}
	return newResource(Listeners, target, &listenerv3.Listener{
		Name: target,
		ApiListener: &listenerv3.ApiListener{ApiListener: pack(&hcmv3.HttpConnectionManager{
			StatPrefix:     Proxyless,
			RouteSpecifier: rds(s.Name, ADS),
			HttpFilters:    append(filters, httpFilter(routerFilter, &routerv3.Router{})),
		})},
	}, Ref{Routes, s.Name})
}

// ProxylessRoutes accepts any authority, because gRPC matches it with its letter case and port.
func (s Service) ProxylessRoutes() *Resource {
	var routes []*routev3.Route
	for _, rule := range s.Policy.Rules() {
		// A gRPC call is a POST with no query. The libraries differ on matching either, so it is decided here.
		if len(rule.Query) == 0 && (len(rule.Methods) == 0 || slices.Contains(rule.Methods, "POST")) {
			routes = append(routes, s.route(proxylessAction(rule.Settings), rule, false))
		}
	}
	return routeTable(&routev3.RouteConfiguration{Name: s.Name, VirtualHosts: []*routev3.VirtualHost{anyHost(routes)}})
}

// proxylessAction needs no retries by default: gRPC sends a call only on a connection that is ready.
func proxylessAction(p *policy.Settings) *routev3.RouteAction {
	action := &routev3.RouteAction{}
	if *p.Timeouts.Request > 0 {
		action.MaxStreamDuration = &routev3.RouteAction_MaxStreamDuration{MaxStreamDuration: unlessZero(*p.Timeouts.Request)}
	}
	if hashesHeader(p) {
		action.HashPolicy = hashPolicy(p.Hash)
	}
	if *p.Retries.Count > 0 && len(p.Retries.GRPCStatuses) > 0 {
		action.RetryPolicy = &routev3.RetryPolicy{
			RetryOn:      strings.Join(p.Retries.GRPCStatuses, ","),
			NumRetries:   count(*p.Retries.Count),
			RetryBackOff: backoff(p.Retries),
		}
	}
	return action
}

func hashesHeader(p *policy.Settings) bool { return p.Hash != nil && p.Hash.Header != "" }

// setProxylessBalancing leaves round robin in place of whatever gRPC would reject.
func setProxylessBalancing(cluster *clusterv3.Cluster, p *policy.Service) {
	switch {
	case hashesHeader(&p.Settings):
		cluster.LbPolicy = clusterv3.Cluster_RING_HASH
	case p.Balancing == policy.LeastRequest:
		leastRequest := &leastrequestv3.LeastRequest{}
		// An instance that fails at once looks idle. Unless it is then ejected, more choices only send it more.
		if cluster.OutlierDetection != nil {
			leastRequest.ChoiceCount = count(choices)
		}
		// Not every language has least request, and each takes the first in a list that it knows.
		cluster.LoadBalancingPolicy = firstKnown(&localityv3.WrrLocality{
			EndpointPickingPolicy: firstKnown(leastRequest, &roundrobinv3.RoundRobin{}),
		})
	}
}

func firstKnown(balancers ...proto.Message) *clusterv3.LoadBalancingPolicy {
	list := &clusterv3.LoadBalancingPolicy{}
	for _, balancer := range balancers {
		name := string(proto.MessageName(balancer).Name())
		list.Policies = append(list.Policies, &clusterv3.LoadBalancingPolicy_Policy{TypedExtensionConfig: extension(name, balancer)})
	}
	return list
}

package snapshot

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// routes returns the service's routes in order. The last matches every request.
// With grpc set, gRPC calls go to the service's gRPC clusters.
func (s Service) routes(newAction func(*policy.Service) *routev3.RouteAction, grpc bool) []*routev3.Route {
	rules := s.Policy.Routes
	if last := len(rules) - 1; last < 0 || !rules[last].MatchesAll() {
		rules = append(slices.Clip(rules), policy.Route{})
	}
	var routes []*routev3.Route
	for _, rule := range rules {
		if grpc {
			routes = append(routes, s.route(newAction(s.Policy), rule, true))
		}
		routes = append(routes, s.route(newAction(s.Policy), rule, false))
	}
	return routes
}

func (s Service) route(action *routev3.RouteAction, rule policy.Route, grpc bool) *routev3.Route {
	match := prefixMatch(cmp.Or(rule.PathPrefix, "/"))
	for _, name := range slices.Sorted(maps.Keys(rule.Headers)) {
		match.Headers = append(match.Headers, headerIs(name, exactly(rule.Headers[name])))
	}
	if grpc {
		match.Grpc = &routev3.RouteMatch_GrpcRouteMatchOptions{}
	}
	var targets []*routev3.WeightedCluster_ClusterWeight
	weights := rule.Weights()
	for _, subset := range slices.Sorted(maps.Keys(weights)) {
		if weights[subset] > 0 {
			name := ClusterName{s.Name, subset, grpc}
			targets = append(targets, &routev3.WeightedCluster_ClusterWeight{Name: name.String(), Weight: count(weights[subset])})
		}
	}
	if len(targets) > 0 && action.GetRetryPolicy().GetRetryPriority() != nil {
		stayInSubset(action.RetryPolicy)
	}
	switch len(targets) {
	case 0:
		action.ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: ClusterName{s.Name, "", grpc}.String()}
	case 1:
		action.ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: targets[0].Name}
	default:
		action.ClusterSpecifier = &routev3.RouteAction_WeightedClusters{WeightedClusters: &routev3.WeightedCluster{Clusters: targets}}
	}
	return &routev3.Route{Match: match, Action: &routev3.Route_Route{Route: action}}
}

// envoyRoutes returns the service's routes with all that Envoy can do for each request.
func (s Service) envoyRoutes(grpc bool) []*routev3.Route {
	return withRequestPolicy(s.routes(envoyAction, grpc), s.Policy)
}

func prefixMatch(prefix string) *routev3.RouteMatch {
	return &routev3.RouteMatch{PathSpecifier: &routev3.RouteMatch_Prefix{Prefix: prefix}}
}

func headerIs(name string, value *matcherv3.StringMatcher) *routev3.HeaderMatcher {
	return &routev3.HeaderMatcher{Name: strings.ToLower(name), HeaderMatchSpecifier: &routev3.HeaderMatcher_StringMatch{StringMatch: value}}
}

// reply has the proxy answer by itself, with one line.
func reply(status uint32, text string) *routev3.Route_DirectResponse {
	return &routev3.Route_DirectResponse{DirectResponse: &routev3.DirectResponseAction{Status: status, Body: inline(text + "\n")}}
}

// setHeader replaces whatever the caller sent. The value is one of Envoy's format strings.
func setHeader(name, value string) *corev3.HeaderValueOption {
	return &corev3.HeaderValueOption{
		Header:       &corev3.HeaderValue{Key: name, Value: value},
		AppendAction: corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD,
	}
}

// routeTable makes a resource that needs each cluster that its routes name.
func routeTable(table *routev3.RouteConfiguration) *Resource {
	named := map[string]bool{}
	for _, host := range table.VirtualHosts {
		for _, route := range host.Routes {
			named[route.GetRoute().GetCluster()] = true
			for _, target := range route.GetRoute().GetWeightedClusters().GetClusters() {
				named[target.Name] = true
			}
		}
	}
	delete(named, "")
	var needs []Ref
	for _, name := range slices.Sorted(maps.Keys(named)) {
		needs = append(needs, Ref{Clusters, name})
	}
	return newResource(Routes, table.Name, table, needs...)
}

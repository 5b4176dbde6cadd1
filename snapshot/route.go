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

// envoyRoutes returns the service's routes in order, with all that Envoy can do for each request. The last matches
// every request.
func (s Service) envoyRoutes() (routes []*routev3.Route) {
	for _, rule := range s.Policy.Rules() {
		routes = append(routes, s.envoyRule(rule, false, false)...)
	}
	return routes
}

// routesByName are for a sidecar's callers that name the service. A gRPC call that is passed or copied to another
// service always takes that one's gRPC cluster, so that these routes do not depend on its instances.
func (s Service) routesByName() (routes []*routev3.Route) {
	for _, rule := range s.Policy.Rules() {
		forRule := s.envoyRule(rule, false, false)
		if toGRPC := s.GRPCPort || rule.Destination != ""; toGRPC || rule.Mirror != nil {
			forRule = append(s.envoyRule(rule, true, toGRPC), forRule...)
		}
		if rule.SendsInstanceHost || invalidHost.MatchString(s.Name) {
			forRule = withInstanceHost(forRule)
		}
		routes = append(routes, forRule...)
	}
	return routes
}

// envoyRule returns one rule's routes, for all calls or only for gRPC calls.
func (s Service) envoyRule(rule policy.Rule, onlyGRPC, toGRPC bool) []*routev3.Route {
	action := envoyAction(rule.Settings)
	action.PrefixRewrite = rule.RewritePrefix
	if len(rule.Subsets) > 0 {
		stayInSubset(action.RetryPolicy, rule.Settings)
	}
	route := s.route(action, rule, toGRPC)
	if onlyGRPC {
		route.Match.Grpc = &routev3.RouteMatch_GrpcRouteMatchOptions{}
	}
	if len(rule.Methods) > 0 {
		route.Match.Headers = append(route.Match.Headers, methodIn(rule.Methods))
	}
	for _, name := range slices.Sorted(maps.Keys(rule.Query)) {
		route.Match.QueryParameters = append(route.Match.QueryParameters, &routev3.QueryParameterMatcher{
			Name: name, QueryParameterMatchSpecifier: &routev3.QueryParameterMatcher_StringMatch{StringMatch: exactly(rule.Query[name])},
		})
	}
	editHeaders(route, rule.HeaderEdits)
	return s.withRepeats(withRequestPolicy(route, rule.Settings), rule, onlyGRPC)
}

// route translates the parts of a rule that Envoy and gRPC both understand.
func (s Service) route(action *routev3.RouteAction, rule policy.Rule, grpc bool) *routev3.Route {
	route := &routev3.Route{Match: prefixMatch(cmp.Or(rule.PathPrefix, "/")), Action: &routev3.Route_Route{Route: action}}
	for _, name := range slices.Sorted(maps.Keys(rule.Headers)) {
		route.Match.Headers = append(route.Match.Headers, headerIs(name, exactly(rule.Headers[name])))
	}
	var targets []*routev3.WeightedCluster_ClusterWeight
	for _, subset := range subsetsInUse(rule) {
		name := ClusterName{cmp.Or(rule.Destination, s.Name), subset, grpc}
		targets = append(targets, &routev3.WeightedCluster_ClusterWeight{Name: name.String(), Weight: count(rule.Subsets[subset])})
	}
	if len(targets) == 1 {
		action.ClusterSpecifier = &routev3.RouteAction_Cluster{Cluster: targets[0].Name}
	} else {
		action.ClusterSpecifier = &routev3.RouteAction_WeightedClusters{WeightedClusters: &routev3.WeightedCluster{Clusters: targets}}
	}
	injectFaults(route, rule)
	return route
}

// subsetsInUse returns, in order, the subsets that get a rule's requests. The empty name is the whole service.
func subsetsInUse(rule policy.Rule) []string {
	if len(rule.Subsets) == 0 {
		return []string{""}
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(rule.Subsets)), func(subset string) bool { return rule.Subsets[subset] == 0 })
}

func mirrorCluster(own string, mirror *policy.Mirror, grpc bool) ClusterName {
	return ClusterName{cmp.Or(strings.ToLower(mirror.Service), own), mirror.Subset, grpc}
}

func methodIn(methods []string) *routev3.HeaderMatcher {
	return headerIs(":method", matching(strings.Join(slices.Compact(slices.Sorted(slices.Values(methods))), "|")))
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
			for _, mirror := range route.GetRoute().GetRequestMirrorPolicies() {
				named[mirror.Cluster] = true
			}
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

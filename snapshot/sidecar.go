package snapshot

import (
	"fmt"
	"iter"
	"slices"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	ondemandv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/on_demand/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/router/cluster_specifiers/lua/v3"
)

// clusterByHost makes one route serve every service that has no policy of its own. A table with an entry for each
// would be sent whole, to every sidecar, whenever a service appeared. Envoy's cluster_header cannot do this job,
// because it keeps the letter case and the port. The verb is the condition for using a service's gRPC cluster.
const clusterByHost = `function envoy_on_route(route)
  local headers = route:headers()
  local service = headers:get(":authority"):lower():gsub(":%%d*$", ""):gsub("%%.$", "")
  if not service:find("^[%%w._-]+$") then return "" end
  local grpc = service .. "` + grpcSuffix + `"
  local kind = (headers:get("content-type") or "") .. "+"
  if kind:find("^application/grpc%%+") and %s then return grpc end
  return service
end
`

const byHostPlugin = "by-host"

func (p *Proxy) sidecarListener() *Resource {
	var first []*hcmv3.HttpFilter
	if p.onDemand {
		first = append(first, httpFilter("envoy.filters.http.on_demand", &ondemandv3.OnDemand{
			Odcds: &ondemandv3.OnDemandCds{Source: p.class.Discovery.source()},
		}))
	}
	manager := p.transparentManager(Sidecar, first...)
	notFound := "no such service is registered"
	if p.onDemand {
		notFound += ", or Rollcall could not be asked for it"
	} else if !p.holdsAll {
		notFound += " among those declared for this sidecar"
	}
	manager.LocalReplyConfig = unknownHostReply(notFound)
	if p.class.canPassThrough() {
		addPassthrough(manager)
	}
	return p.listener(Sidecar, p.class.Listen.Port(), httpChain(manager))
}

// unknownHostReply says more to a caller that may have meant a host outside the mesh, or HTTPS.
func unknownHostReply(notFound string) *hcmv3.LocalReplyConfig {
	unknown := responseFlags("NR", "NC", droppedByPlaceholder)
	forAuthority := func(pattern, text string) *hcmv3.ResponseMapper {
		header := &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_HeaderFilter{
			HeaderFilter: &accesslogv3.HeaderFilter{Header: headerIs(":authority", matching(pattern))},
		}}
		mapper := notFoundReply(text).Mappers[0]
		mapper.Filter = &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_AndFilter{
			AndFilter: &accesslogv3.AndFilter{Filters: []*accesslogv3.AccessLogFilter{unknown, header}},
		}}
		return mapper
	}
	config := notFoundReply(notFound)
	config.Mappers[0].Filter = unknown
	config.Mappers = slices.Insert(config.Mappers, 0,
		forAuthority(outsideHost, notFound+", and this sidecar does not pass the request through"),
		forAuthority(".*:443", notFound+"; services are called with http://, not https://"))
	return config
}

func (p *Proxy) sidecarRoutes(services func(string) Service, names iter.Seq[string]) *Resource {
	hasGRPCCluster := "route:getCluster(grpc)"
	if p.onDemand {
		hasGRPCCluster = "true" // it is fetched if need be
	}
	table := &routev3.RouteConfiguration{
		Name:                     Sidecar,
		IgnorePortInHostMatching: true,
		ClusterSpecifierPlugins: []*routev3.ClusterSpecifierPlugin{{Extension: extension(byHostPlugin, &luav3.LuaConfig{
			SourceCode: inline(fmt.Sprintf(clusterByHost, hasGRPCCluster)),
		})}},
	}
	// A service's cluster comes before its routes and goes after them, and meanwhile must not be reached without them.
	// Only those with routes of their own are listed, or each table would grow with the whole policy.
	undeclared := &routev3.VirtualHost{Name: "Undeclared"}
	for _, name := range p.policy.Names() {
		domains := []string{name, name + "."}
		if p.holdsAll || p.onDemand || p.listed[name] {
			routes := services(name).routesByName()
			table.VirtualHosts = append(table.VirtualHosts, &routev3.VirtualHost{Name: name, Domains: domains, Routes: routes})
		} else if len(p.policy.Service(name).Routes) > 0 {
			undeclared.Domains = append(undeclared.Domains, domains...)
		}
	}
	if undeclared.Domains != nil {
		table.VirtualHosts = append(table.VirtualHosts, undeclared)
	}
	table.VirtualHosts = append(table.VirtualHosts, anyHost(append(
		withInstanceHost(p.routesByHost(headerIs(":authority", matching(invalidHost.String())))),
		p.routesByHost()...,
	)))
	p.addForwarding(table, names)
	return p.transparentTable(table)
}

// routesByHost lead the requests that have the headers to the service that their Host names.
func (p *Proxy) routesByHost(headers ...*routev3.HeaderMatcher) []*routev3.Route {
	action := envoyAction(&p.policy.Defaults().Settings)
	action.ClusterSpecifier = &routev3.RouteAction_ClusterSpecifierPlugin{ClusterSpecifierPlugin: byHostPlugin}
	route := &routev3.Route{Match: prefixMatch("/"), Action: &routev3.Route_Route{Route: action}}
	route.Match.Headers = headers
	return withRequestPolicy(route, &p.policy.Defaults().Settings)
}

func anyHost(routes []*routev3.Route) *routev3.VirtualHost {
	return &routev3.VirtualHost{Name: "*", Domains: []string{"*"}, Routes: routes}
}

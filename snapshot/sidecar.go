package snapshot

import (
	"iter"
	"slices"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/router/cluster_specifiers/lua/v3"
)

// clusterByHost makes one route serve every service that has no policy of its own. A table with an entry for each
// would be sent whole, to every sidecar, whenever a service appeared. Envoy's cluster_header cannot do this job,
// because it keeps the letter case and the port.
const clusterByHost = `function envoy_on_route(route)
  local headers = route:headers()
  local service, kind = headers:get(":authority"), headers:get("content-type")
  if service:find("[^%l%d_-]") then
    service = service:lower():gsub(":%d*$", ""):gsub("%.$", "")
    if not service:find("^[%w._-]+$") then return "" end
  end
  if kind and (kind .. "+"):find("^application/grpc%+") then
    local grpc = service .. "` + grpcSuffix + `"
    if GRPC_PORTS[service] or route:getCluster(grpc) then return grpc end
  end
  return service
end
`

const byHostPlugin = "by-host"

func (p *Proxy) sidecarListener() *Resource {
	var first []*hcmv3.HttpFilter
	notFound := "no such service is registered"
	if p.onDemand {
		first = append(first, p.fetchingFilter())
	} else if !p.holdsAll {
		notFound += " among those declared for this sidecar"
	}
	manager := p.transparentManager(Sidecar, first...)
	manager.LocalReplyConfig = unknownHostReply(notFound)
	if p.onDemand {
		manager.LocalReplyConfig.Mappers = slices.Insert(manager.LocalReplyConfig.Mappers, 0, unfetchedReply())
	}
	if p.class.canPassThrough() {
		addPassthrough(manager)
	}
	return p.listener(Sidecar, p.class.Listen.Port(), httpChain(manager))
}

// unknownHostReply says more to a caller that may have meant a host outside the mesh, or HTTPS.
func unknownHostReply(notFound string) *hcmv3.LocalReplyConfig {
	unknown := responseFlags("NR", "NC", droppedByPlaceholder)
	forAuthority := func(pattern, text string) *hcmv3.ResponseMapper {
		mapper := notFoundReply(text).Mappers[0]
		mapper.Filter = allOf(unknown, hasHeader(headerIs(":authority", matching(pattern))))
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
	table := &routev3.RouteConfiguration{
		Name:                     Sidecar,
		IgnorePortInHostMatching: true,
		ClusterSpecifierPlugins: []*routev3.ClusterSpecifierPlugin{{Extension: extension(byHostPlugin, &luav3.LuaConfig{
			SourceCode: inline("local GRPC_PORTS = " + luaSet(p.withGRPCPorts(services, names)) + "\n" + clusterByHost),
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

package snapshot

import (
	"cmp"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/lua/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// slash matches what a service may take for one, on an exposure that lets encoded slashes through.
const slash = `(/|%2f|%5c)`

// actuatorPath matches a segment named actuator at any depth, since a service may have a context path, and however
// a servlet container may delimit it. \C is any byte, where a dot would miss paths that are not UTF-8.
const actuatorPath = `(?i)\C*` + slash + `actuator([/;%.]\C*)?`

// climbingPath matches a segment that Envoy takes for a name and a service for the parent, which would escape a
// prefix. Envoy has already resolved those that it does take for the parent.
const climbingPath = `(?i)\C*` + slash + `\.\.((;|` + slash + `)\C*)?`

const notExposed = "not found"

// gatewayHeadersKB is below maxHeadersKB because any stranger can make a gateway hold this much for each connection.
const gatewayHeadersKB = 128

// portKey is where the port of a request's Host is captured.
const portKey = "port"

// tidySlashes does what the connection manager's own settings would, but as a filter, which a route can switch off.
// A request whose path it changes is routed again.
const tidySlashes = `function envoy_on_request(request)
  local path, query = (request:headers():get(":path") or ""):match("^([^?]*)(.*)$")
  if path:find("%%2[fF]") or path:find("%%5[cC]") then
    request:respond({[":status"] = "400"}, "a path may not hold an encoded slash\n")
  elseif path:find("//", 1, true) then
    request:headers():replace(":path", path:gsub("//+", "/") .. query)
  end
end
`

const slashFilter = "tidy-slashes"

// gatewayListener serves strangers. It drops their x-envoy headers, matches paths as a service would read them, and
// refuses what a service could frame differently: two lengths, trailers, unknown methods and most upgrades.
func (p *Proxy) gatewayListener() *Resource {
	manager := p.connectionManager(Gateway, gatewayTable(p.gateway),
		captureFilter("capture-port", captureRule(portKey, ":authority", `.*:(\d+)`)))
	manager.LocalReplyConfig = notFoundReply(notExposed)
	manager.UseRemoteAddress = wrapperspb.Bool(true)
	manager.XffNumTrustedHops = uint32(p.gateway.TrustedProxies)
	manager.NormalizePath = wrapperspb.Bool(true)
	if slices.ContainsFunc(p.gateway.Expose, func(e policy.Exposure) bool { return e.KeepSlashes }) {
		manager.HttpFilters = slices.Insert(manager.HttpFilters, 0, httpFilter(slashFilter, &luav3.Lua{DefaultSourceCode: inline(tidySlashes)}))
	} else {
		manager.MergeSlashes = true
		manager.PathWithEscapedSlashesAction = hcmv3.HttpConnectionManager_REJECT_REQUEST
	}
	manager.StripTrailingHostDot = true
	manager.MaxRequestHeadersKb = count(gatewayHeadersKB)
	manager.RequestHeadersTimeout = durationpb.New(30 * time.Second)
	manager.CommonHttpProtocolOptions.IdleTimeout = durationpb.New(5 * time.Minute)
	if p.gateway.TLS == nil {
		return p.listener(Gateway, p.class.Listen.Port(), httpChain(manager))
	}
	return p.listener(Gateway, p.class.Listen.Port(), p.tlsChains(httpChain(manager), p.gateway.TLS)...)
}

// gatewayRoutes answers 404 for the exposures that are not open, whose requests a wider one would otherwise take.
func (p *Proxy) gatewayRoutes(name string, open exposureSet, services func(string) Service) *Resource {
	byDomain := map[string][]policy.Exposure{}
	for _, exposure := range p.gateway.Expose {
		for _, domain := range exposure.Domains() {
			byDomain[domain] = append(byDomain[domain], exposure)
		}
	}
	table := &routev3.RouteConfiguration{
		Name:                     name,
		IgnorePortInHostMatching: true,
		// Spring builds links from these, so a caller must not be the one to set them.
		RequestHeadersToRemove: []string{"forwarded", "x-forwarded-port", "x-forwarded-ssl"},
		RequestHeadersToAdd: []*corev3.HeaderValueOption{
			setHeader("x-forwarded-host", "%REQ(:AUTHORITY)%"),
			// Tomcat takes no port from X-Forwarded-Host. The listener's own may not be the one that callers use.
			setHeader("x-forwarded-port", captured(portKey)),
		},
		MostSpecificHeaderMutationsWins: true,
	}
	for _, domain := range slices.Sorted(maps.Keys(byDomain)) {
		// Envoy tries one virtual host only, so each needs the exposures of the wider domains that cover it too.
		var exposures []policy.Exposure
		for _, covering := range coveringDomains(domain) {
			exposures = append(exposures, byDomain[covering]...)
		}
		slices.SortStableFunc(exposures, func(a, b policy.Exposure) int { return cmp.Compare(len(b.Root()), len(a.Root())) })
		host := &routev3.VirtualHost{Name: domain, Domains: []string{domain}, Routes: []*routev3.Route{hide("", climbingPath)}}
		host.TypedPerFilterConfig = corsConfig(p.gateway.CORS)
		for _, exposure := range exposures {
			routes := exposedRoutes(exposure, services(strings.ToLower(exposure.Service)))
			if !open[identityOf(exposure)] {
				for _, route := range routes {
					route.Action = reply(http.StatusNotFound, notExposed)
				}
			}
			host.Routes = append(host.Routes, routes...)
		}
		table.VirtualHosts = append(table.VirtualHosts, host)
	}
	return p.callerTable(table)
}

// coveringDomains returns a.b.c, *.b.c, *.c and * for a.b.c.
func coveringDomains(domain string) []string {
	domains := []string{domain}
	for i := range domain {
		if domain[i] == '.' {
			domains = append(domains, "*"+domain[i:])
		}
	}
	return slices.Compact(append(domains, "*"))
}

func exposedRoutes(exposure policy.Exposure, service Service) []*routev3.Route {
	root := exposure.Root()
	strips := root != "" && !exposure.KeepPrefix
	var routes []*routev3.Route
	if !exposure.Actuator {
		routes = append(routes, hide(root, actuatorPath))
	}
	for _, route := range service.exposedUnder(root, exposure) {
		prefix := policy.HeaderEdit{Remove: []string{"x-forwarded-prefix"}}
		if strips {
			prefix.Set = map[string]string{"x-forwarded-prefix": root}
		}
		editHeaders(route, policy.HeaderEdits{RequestHeaders: prefix})
		editHeaders(route, exposure.HeaderEdits)
		if exposure.KeepSlashes {
			configureFilter(route, slashFilter, filterOff())
		}
		if exposure.Public {
			configureFilter(route, jwtFilter, withoutToken())
		}
		if !exposure.Actuator && strings.Contains(strings.ToLower(route.GetRoute().PrefixRewrite), "/actuator/") {
			route.Action = reply(http.StatusNotFound, notExposed)
		}
		routes = append(routes, route)
	}
	return routes
}

// routesForStrangers are a service's routes as a gateway has them. With grpc set, gRPC calls go to gRPC clusters.
func (s Service) routesForStrangers(grpc bool) (routes []*routev3.Route) {
	for _, rule := range s.Policy.Rules() {
		settings := *rule.Settings
		settings.Retries.BodyMiB = cmp.Or(settings.Retries.BodyMiB, new(gatewayBodyMiB))
		rule.Settings = &settings
		forRule := s.envoyRule(rule, false, false)
		if grpc {
			forRule = append(s.envoyRule(rule, true, true), forRule...)
		}
		if rule.SendsInstanceHost {
			forRule = withInstanceHost(forRule)
		}
		retryAtOnce(forRule, settings.Retries)
		routes = append(routes, forRule...)
	}
	return routes
}

// exposedUnder returns routes for the root and all below it. The paths in a policy's routes are the service's own.
func (s Service) exposedUnder(root string, exposure policy.Exposure) []*routev3.Route {
	if root == "" {
		return s.routesForStrangers(exposure.GRPC)
	}
	var routes []*routev3.Route
	for _, bare := range []bool{false, true} {
		for _, route := range s.routesForStrangers(exposure.GRPC) {
			if own := route.Match.GetPrefix(); matchUnder(route.Match, root, exposure.KeepPrefix, bare) {
				rewriteUnder(route, own, root, exposure.KeepPrefix)
				routes = append(routes, route)
			}
		}
	}
	return routes
}

// matchUnder turns a match on a service's own paths into one on the paths below a root, or on the bare root.
// It reports whether any request can still match.
func matchUnder(match *routev3.RouteMatch, root string, keepsRoot, bare bool) bool {
	own := match.GetPrefix()
	switch {
	case bare:
		match.PathSpecifier = &routev3.RouteMatch_Path{Path: root}
		return own == "/" || (keepsRoot && strings.HasPrefix(root, own))
	case !keepsRoot:
		match.PathSpecifier = &routev3.RouteMatch_Prefix{Prefix: root + own}
		return true
	case strings.HasPrefix(root+"/", own):
		match.PathSpecifier = &routev3.RouteMatch_Prefix{Prefix: root + "/"}
		return true
	default:
		return strings.HasPrefix(own, root+"/")
	}
}

// rewriteUnder joins two rewrites, since Envoy makes one: the removal of the root, and the route's own of its prefix.
func rewriteUnder(route *routev3.Route, ownPrefix, root string, keepsRoot bool) {
	action, path := route.GetRoute(), route.Match.GetPrefix()+route.Match.GetPath()
	if !keepsRoot {
		path = cmp.Or(strings.TrimPrefix(path, root), "/")
	}
	if action.PrefixRewrite != "" {
		action.PrefixRewrite += strings.TrimPrefix(path, ownPrefix)
	} else if !keepsRoot {
		action.PrefixRewrite = path
	}
}

// hide answers for the paths under a root that match a pattern as if nothing were there.
func hide(root, pattern string) *routev3.Route {
	return &routev3.Route{
		Match: &routev3.RouteMatch{
			PathSpecifier: &routev3.RouteMatch_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: pattern}},
			Headers:       []*routev3.HeaderMatcher{headerIs(":path", startingWith(root+"/"))},
		},
		Action: reply(http.StatusNotFound, notExposed),
	}
}

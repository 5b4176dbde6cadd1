package snapshot

import (
	_ "embed"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	forwardclusterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/clusters/dynamic_forward_proxy/v3"
	dnscachev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/dynamic_forward_proxy/v3"
	forwardfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/dynamic_forward_proxy/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	luav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/router/cluster_specifiers/lua/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// The clusters with which a sidecar acts as a forward proxy. As with XDSCluster, no service can have these names.
const (
	// SelfCluster leads back to the sidecar's listener, where each request in a tunnel is routed like any other.
	SelfCluster = "Self"
	// PassthroughCluster leads to whichever host a request names.
	PassthroughCluster = "Passthrough"
)

// An Envoy that is not given an admin port has one of the AdminPorts from FirstAdminPort up. Nothing passes through to
// any of them, since a call could otherwise reach one sidecar's by way of another on its machine.
const (
	FirstAdminPort = 9901
	AdminPorts     = 64
)

const (
	forwardPlugin = "forward"
	resolveFilter = "envoy.filters.http.dynamic_forward_proxy"
	// targetHeader tells a request for a whole URL, which only a proxy's client sends, from one with just a Host.
	// Envoy's HTTP/1 codec sets :scheme only for the first. The second never passes through, or a gateway or a web
	// server that forwards strangers' requests to a sidecar would become an open proxy.
	targetHeader = "x-rollcall-target"
	// outsideHost matches an authority whose host passes address.CouldBeOutside, or is an IPv6 address.
	outsideHost = `(?i)[^.]*\.[^:].*|\[.*|localhost\.?(:.*)?`
)

//go:embed forward.lua
var forwardScript string

var dnsCache = &dnscachev3.DnsCacheConfig{Name: PassthroughCluster, DnsLookupFamily: clusterv3.Cluster_ALL, MaxHosts: count(16384)}

// canPassThrough is false where passthrough would serve other machines, or could not be kept from the admin port.
func (c Class) canPassThrough() bool {
	return c.Role == Sidecar && c.Listen.Addr().IsLoopback() && c.adminPort != 0
}

// OwnClusters returns the clusters that a class holds besides those of services. No policy changes them.
func (c Class) OwnClusters() []*Resource {
	if c.Role != Sidecar {
		return nil
	}
	self := forwardCluster(SelfCluster)
	self.LoadAssignment = oneEndpoint(SelfCluster, netip.AddrPortFrom(c.ownAddress(), c.Listen.Port()))
	clusters := []*Resource{newResource(Clusters, SelfCluster, self)}
	if c.canPassThrough() {
		outside := forwardCluster(PassthroughCluster)
		outside.LbPolicy = clusterv3.Cluster_CLUSTER_PROVIDED
		outside.ClusterDiscoveryType = &clusterv3.Cluster_ClusterType{ClusterType: &clusterv3.Cluster_CustomClusterType{
			Name: "envoy.clusters.dynamic_forward_proxy",
			TypedConfig: pack(&forwardclusterv3.ClusterConfig{
				ClusterImplementationSpecifier: &forwardclusterv3.ClusterConfig_DnsCacheConfig{DnsCacheConfig: dnsCache},
				// Envoy otherwise demands checks of certificates. This cluster starts no TLS: callers do, in a tunnel.
				AllowInsecureClusterOptions: true,
			}),
		}}
		clusters = append(clusters, newResource(Clusters, PassthroughCluster, outside))
	}
	return clusters
}

func (c Class) ownAddress() netip.Addr {
	switch c.Listen.Addr() {
	case netip.IPv4Unspecified():
		return DefaultListen(Sidecar).Addr()
	case netip.IPv6Unspecified():
		return netip.IPv6Loopback()
	default:
		return c.Listen.Addr()
	}
}

func forwardCluster(name string) *clusterv3.Cluster {
	builtIn := policy.Default().Defaults()
	return &clusterv3.Cluster{
		Name:            name,
		ConnectTimeout:  durationpb.New(10 * time.Second), // a host outside may be far away, and has no stand-in
		CircuitBreakers: circuitBreakers(builtIn.Limits),
		TypedExtensionProtocolOptions: map[string]*anypb.Any{
			"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": pack(httpOptions(policy.HTTP1, Sidecar, *builtIn.Timeouts.IdleConnection)),
		},
	}
}

// addPassthrough gives a connection manager what the routes of addForwarding need.
func addPassthrough(manager *hcmv3.HttpConnectionManager) {
	mutateEarly(manager, "mark-target", writeHeader(targetHeader, always, "%PROTOCOL% "+requestHeader(":scheme")))
	resolve := httpFilter(resolveFilter, &forwardfilterv3.FilterConfig{
		ImplementationSpecifier: &forwardfilterv3.FilterConfig_DnsCacheConfig{DnsCacheConfig: dnsCache},
	})
	resolve.Disabled = true
	manager.HttpFilters = slices.Insert(manager.HttpFilters, len(manager.HttpFilters)-1, resolve)
}

// ListsService reports whether the proxy's route table must name a service to keep it from passing through.
// A sidecar that holds every service looks for its cluster instead, so a new service leaves its table alone.
func (p *Proxy) ListsService(name string) bool {
	return p.class.Role == Sidecar && !p.holdsAll && address.CouldBeOutside(name)
}

// addForwarding adds routes for tunnels and for hosts outside the mesh to a sidecar's table. Services' policy is no
// part of them: a request that turns out to be for a service gets that on its way back in, through SelfCluster.
func (p *Proxy) addForwarding(table *routev3.RouteConfiguration, services iter.Seq[string]) {
	table.ClusterSpecifierPlugins = append(table.ClusterSpecifierPlugins, &routev3.ClusterSpecifierPlugin{
		Extension: extension(forwardPlugin, &luav3.LuaConfig{SourceCode: inline(p.forwardSettings(services) + forwardScript)}),
	})
	tunnel := p.forwardRoute(&routev3.RouteMatch{
		PathSpecifier: &routev3.RouteMatch_ConnectMatcher_{ConnectMatcher: &routev3.RouteMatch_ConnectMatcher{}},
	})
	tunnel.GetRoute().UpgradeConfigs = []*routev3.RouteAction_UpgradeConfig{
		{UpgradeType: "CONNECT", ConnectConfig: &routev3.RouteAction_UpgradeConfig_ConnectConfig{}},
	}
	tunnels := p.withoutOwnFilters(tunnel)
	for _, host := range table.VirtualHosts {
		host.Routes = append(host.Routes, tunnels...)
	}
	if p.class.canPassThrough() {
		outside := p.forwardRoute(prefixMatch("/"))
		outside.Match.Headers = []*routev3.HeaderMatcher{
			headerIs(targetHeader, matching(`HTTP/1\.. http`)), headerIs(":authority", matching(outsideHost)),
		}
		outside.RequestHeadersToRemove = []string{"proxy-authorization"}
		others := table.VirtualHosts[len(table.VirtualHosts)-1]
		others.Routes = slices.Insert(others.Routes, 0, outside)
		table.RequestHeadersToRemove = append(table.RequestHeadersToRemove, targetHeader)
	}
}

func (p *Proxy) forwardRoute(match *routev3.RouteMatch) *routev3.Route {
	route := &routev3.Route{Match: match, Action: &routev3.Route_Route{Route: &routev3.RouteAction{
		ClusterSpecifier: &routev3.RouteAction_ClusterSpecifierPlugin{ClusterSpecifierPlugin: forwardPlugin},
		// The caller keeps its own limits, as it would with no proxy.
		Timeout: durationpb.New(0), IdleTimeout: durationpb.New(0),
	}}}
	if p.class.canPassThrough() {
		route.TypedPerFilterConfig = map[string]*anypb.Any{resolveFilter: pack(&forwardfilterv3.PerRouteConfig{})}
	}
	return route
}

// forwardSettings defines what forward.lua reads.
func (p *Proxy) forwardSettings(services iter.Seq[string]) string {
	names := slices.AppendSeq(p.policy.Mentioned(), maps.Keys(p.listed))
	for name := range services {
		if p.ListsService(name) {
			names = append(names, name)
		}
	}
	names = slices.DeleteFunc(names, func(name string) bool { return !address.CouldBeOutside(name) })
	var hosts []string
	if p.class.canPassThrough() {
		hosts = p.policy.PassthroughHosts(p.class.Name)
	}
	ports := []string{strconv.Itoa(int(p.class.adminPort)), strconv.Itoa(int(p.class.Listen.Port()))}
	return fmt.Sprintf("local SELF, PASSTHROUGH, HOLDS_ALL = %q, %q, %t\nlocal SERVICES = %s\nlocal HOSTS = %s\nlocal OWN_PORTS = %s\n"+
		"local FIRST_ADMIN_PORT, LAST_ADMIN_PORT = %d, %d\n",
		SelfCluster, PassthroughCluster, p.holdsAll, luaSet(names), luaSet(hosts), luaSet(ports), FirstAdminPort, FirstAdminPort+AdminPorts-1)
}

// luaSet takes ASCII text, which Go and Lua quote alike.
func luaSet(members []string) string {
	var entries []string
	for _, member := range slices.Compact(slices.Sorted(slices.Values(members))) {
		entries = append(entries, fmt.Sprintf("[%q] = true", member))
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

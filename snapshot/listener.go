package snapshot

import (
	"net/http"
	"net/netip"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	sessionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/stateful_session/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	hintFilter   = "envoy.filters.http.header_to_metadata"
	stickyFilter = "envoy.filters.http.stateful_session"
	routerFilter = "envoy.filters.http.router"
)

// connectionManager serves the route table with the given name. Services' policy is no part of it, since a change
// to a listener drains its connections: the filters that a policy may need are there, and off until a route asks.
func (p *Proxy) connectionManager(statPrefix, routes string, first ...*hcmv3.HttpFilter) *hcmv3.HttpConnectionManager {
	hint, sticky := httpFilter(hintFilter, &tometadatav3.Config{}), httpFilter(stickyFilter, &sessionv3.StatefulSession{})
	hint.Disabled, sticky.Disabled = true, true
	return &hcmv3.HttpConnectionManager{
		StatPrefix:     statPrefix,
		RouteSpecifier: rds(routes, p.class.Discovery),
		HttpFilters:    append(first, hint, sticky, httpFilter(routerFilter, &routerv3.Router{SuppressEnvoyHeaders: true})),
		UpgradeConfigs: []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: "websocket"}},
		HttpProtocolOptions: &corev3.Http1ProtocolOptions{
			AcceptHttp_10: true,
			// Apache HttpClient 5.4 offers this upgrade on plain requests, and Envoy would answer 403.
			IgnoreHttp_11Upgrade: []*matcherv3.StringMatcher{startingWith("TLS/")},
		},
		ServerHeaderTransformation: hcmv3.HttpConnectionManager_PASS_THROUGH,
		AccessLog:                  accessLogs(p.telemetry.AccessLog),
		Tracing:                    tracing(p.telemetry.Tracing, p.class.Name),
	}
}

func rds(name string, discovery Discovery) *hcmv3.HttpConnectionManager_Rds {
	return &hcmv3.HttpConnectionManager_Rds{Rds: &hcmv3.Rds{RouteConfigName: name, ConfigSource: discovery.source()}}
}

func httpFilter(name string, config proto.Message) *hcmv3.HttpFilter {
	return &hcmv3.HttpFilter{Name: name, ConfigType: &hcmv3.HttpFilter_TypedConfig{TypedConfig: pack(config)}}
}

// notFoundReply answers requests for which Envoy has no route or no cluster.
func notFoundReply(text string) *hcmv3.LocalReplyConfig {
	return &hcmv3.LocalReplyConfig{Mappers: []*hcmv3.ResponseMapper{{
		Filter:     responseFlags("NR", "NC"),
		StatusCode: count(http.StatusNotFound),
		Body:       inline(text + "\n"),
	}}}
}

// responseFlags matches requests with any of the flags, or with any flag at all if none is given.
func responseFlags(flags ...string) *accesslogv3.AccessLogFilter {
	return &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_ResponseFlagFilter{
		ResponseFlagFilter: &accesslogv3.ResponseFlagFilter{Flags: flags},
	}}
}

func socketListener(name string, at netip.AddrPort, manager *hcmv3.HttpConnectionManager, tls *corev3.TransportSocket) *Resource {
	return newResource(Listeners, name, &listenerv3.Listener{
		Name:    name,
		Address: socketAddress(at.Addr().String(), at.Port()),
		// Otherwise a second Envoy on the same port silently takes half of the connections.
		EnableReusePort: wrapperspb.Bool(false),
		FilterChains: []*listenerv3.FilterChain{{
			TransportSocket: tls,
			Filters: []*listenerv3.Filter{{
				Name:       "envoy.filters.network.http_connection_manager",
				ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: pack(manager)},
			}},
		}},
	}, Ref{Routes, manager.GetRds().GetRouteConfigName()})
}

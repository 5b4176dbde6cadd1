package snapshot

import (
	"net/http"
	"slices"
	"sync"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	sessionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/stateful_session/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	preservecasev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/header_formatters/preserve_case/v3"
	uuidv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/request_id/uuid/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

const (
	hintFilter   = "envoy.filters.http.header_to_metadata"
	stickyFilter = "envoy.filters.http.stateful_session"
	routerFilter = "envoy.filters.http.router"
)

// The limits on one message's headers. The size is Go's, the highest default among common servers.
const (
	maxHeaders   = 1000
	maxHeadersKB = 1024
)

const websocket = "websocket"

// connectionManager serves the route table with the given name. Services' policy is no part of it, since a change
// to a listener drains its connections: the filters that a policy may need are there, and off until a route asks.
// docs/http.md lists what it changes in an exchange.
func (p *Proxy) connectionManager(statPrefix, routes string, first ...*hcmv3.HttpFilter) *hcmv3.HttpConnectionManager {
	hint, sticky := httpFilter(hintFilter, &tometadatav3.Config{}), httpFilter(stickyFilter, &sessionv3.StatefulSession{})
	fault := httpFilter(faultFilter, &faultv3.HTTPFault{})
	fault.Disabled, hint.Disabled, sticky.Disabled = true, true, true
	http1 := http1Options()
	http1.AcceptHttp_10 = true
	// Apache HttpClient 5.4 offers this upgrade on plain requests. As an upgrade, each would use up a connection.
	http1.IgnoreHttp_11Upgrade = []*matcherv3.StringMatcher{startingWith("TLS/")}
	router := &routerv3.Router{SuppressEnvoyHeaders: true}
	if p.class.ChecksSuspects {
		router.UpstreamLog = append(router.UpstreamLog, failedConnectionReports())
		if p.class.Identified {
			router.UpstreamLog = append(router.UpstreamLog, unreachedReports())
		}
	}
	callStats := p.addCallStats(statPrefix, router)
	manager := &hcmv3.HttpConnectionManager{
		StatPrefix:     statPrefix,
		RouteSpecifier: rds(routes, p.class.Discovery),
		HttpFilters: slices.Concat(first, p.policyFilters(), []*hcmv3.HttpFilter{
			fault, hint, sticky, httpFilter(routerFilter, router),
		}),
		UpgradeConfigs:             []*hcmv3.HttpConnectionManager_UpgradeConfig{{UpgradeType: websocket}},
		HttpProtocolOptions:        http1,
		CommonHttpProtocolOptions:  &corev3.HttpProtocolOptions{MaxHeadersCount: count(maxHeaders)},
		MaxRequestHeadersKb:        count(maxHeadersKB),
		ServerHeaderTransformation: hcmv3.HttpConnectionManager_PASS_THROUGH,
		// Over HTTP/2, Tomcat refuses a :scheme that is not its connection's.
		SchemeHeaderTransformation: &corev3.SchemeHeaderTransformation{MatchUpstream: true},
		// The instance decides whether it wants a body, and so can refuse a large one before it is sent.
		Proxy_100Continue: true,
		// Envoy would otherwise rewrite a digit of a caller's request id, and trace no request whose id is not a UUID.
		RequestIdExtension: &hcmv3.RequestIDExtension{TypedConfig: pack(&uuidv3.UuidRequestIdConfig{
			PackTraceReason: wrapperspb.Bool(false), UseRequestIdForTraceSampling: wrapperspb.Bool(false),
		})},
	}
	p.addTelemetry(manager)
	manager.AccessLog = append(manager.AccessLog, callStats...)
	if p.class.ChecksSuspects {
		manager.AccessLog = append(manager.AccessLog, unansweredReports())
	}
	return manager
}

// http1Options keep the letter case of header names, and reason phrases. Both ends of a proxy need them.
func http1Options() *corev3.Http1ProtocolOptions {
	return &corev3.Http1ProtocolOptions{HeaderKeyFormat: preserveCase()}
}

var preserveCase = sync.OnceValue(func() *corev3.Http1ProtocolOptions_HeaderKeyFormat {
	return &corev3.Http1ProtocolOptions_HeaderKeyFormat{
		HeaderFormat: &corev3.Http1ProtocolOptions_HeaderKeyFormat_StatefulFormatter{
			StatefulFormatter: extension("preserve_case", &preservecasev3.PreserveCaseFormatterConfig{ForwardReasonPhrase: true}),
		},
	}
})

func httpChain(manager *hcmv3.HttpConnectionManager) filterChain {
	return newFilterChain("envoy.filters.network.http_connection_manager", manager, Ref{Routes, manager.GetRds().GetRouteConfigName()})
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

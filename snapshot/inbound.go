package snapshot

import (
	"cmp"
	"fmt"
	"net/http"
	"net/netip"
	"reflect"
	"slices"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	mutationfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	tlsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/transport_sockets/tls/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// InboundListener is the name of the listener on which a sidecar takes mutual TLS, and of its route table.
const InboundListener = "inbound"

// The clusters by which an inbound sidecar reaches its application. As with XDSCluster, no service can have these names.
const (
	appCluster       = "App"
	appHTTP2Cluster  = "AppHTTP2"
	appHealthCluster = "AppHealth"
)

// IsInbound reports whether a name is one that an inbound sidecar's resources have.
func IsInbound(ref Ref) bool {
	if ref.Type == Clusters {
		return ref.Name == appCluster || ref.Name == appHTTP2Cluster || ref.Name == appHealthCluster
	}
	return ref.Type.RoutesTraffic() && ref.Name == InboundListener
}

// forgedIdentity removes a caller's X-Forwarded-Client-Cert, with the spellings that CGI, WSGI or PHP take for it.
var forgedIdentity = &mutationv3.HeaderMutation{Action: &mutationv3.HeaderMutation_RemoveOnMatch_{
	RemoveOnMatch: &mutationv3.HeaderMutation_RemoveOnMatch{KeyMatcher: matching(`x.forwarded.client.cert`)},
}}

// holdsUpgradesSince is the minor version from which Envoy holds a caller's bytes back until any upgrade is accepted.
// Earlier ones do so only for a WebSocket.
const holdsUpgradesSince = 39

// longestConnection bounds how long a caller goes on with a certificate that has expired or lost its root.
const longestConnection = time.Hour

// AppPorts is what an instance's registration tells its sidecar, beyond the port that the sidecar was given.
type AppPorts struct {
	// GRPC and Health are 0 where they are that port.
	GRPC, Health uint16
	HealthPath   string
	TLS          bool
}

// Compare gives AppPorts an order that means nothing.
func (p AppPorts) Compare(other AppPorts) int {
	return cmp.Compare(fmt.Sprint(p), fmt.Sprint(other))
}

// AppPorts returns the instance's.
func (c *Candidate) AppPorts() AppPorts {
	other := func(port uint16) uint16 {
		if port == c.Port {
			return 0
		}
		return port
	}
	return AppPorts{GRPC: other(c.GRPCPort), Health: other(c.healthPort), HealthPath: c.healthPath, TLS: c.TLS}
}

// Inbound is all that one proxy's own resources depend on.
type Inbound struct {
	Local
	AppPorts
	Class       Class
	TrustDomain string
	Policy      *policy.Policy
	// Services are those that the app has registered under, in order. A caller can name any of them and reach the
	// same process, so the rules of all apply to every call. With none, the app has not registered yet.
	Services []string
}

// Resources returns those that belong to this proxy alone, sorted.
func (in Inbound) Resources() (own []*Resource) {
	if in.IdentityDir != "" {
		own = in.identityResources(in.Class.Discovery)
	}
	if in.App != "" {
		own = append(own, in.listener(), in.routes(),
			in.cluster(appCluster, 0, policy.SameAsCaller),
			in.cluster(appHTTP2Cluster, in.GRPC, policy.HTTP2),
			in.cluster(appHealthCluster, in.Health, policy.HTTP1))
	}
	slices.SortFunc(own, (*Resource).Compare)
	return own
}

// BuildsLike reports whether a later state of the same proxy has the same Resources. It is much cheaper than they are.
func (in Inbound) BuildsLike(later Inbound) bool {
	if in.AppPorts != later.AppPorts || !slices.Equal(in.Services, later.Services) {
		return false
	}
	return in.Policy == later.Policy || in.awaitsRules() == later.awaitsRules() && reflect.DeepEqual(in.policies(), later.policies())
}

// policies are those of the app's services. Until it registers, it is taken to be the service of its own name.
func (in Inbound) policies() (all []*policy.Service) {
	if len(in.Services) == 0 {
		return []*policy.Service{in.Policy.Service(in.App)}
	}
	for _, name := range in.Services {
		all = append(all, in.Policy.Service(name))
	}
	return all
}

// IsTCP reports whether the sidecar of an app with these policies passes bytes unread.
func IsTCP(policies []*policy.Service) bool {
	return slices.ContainsFunc(policies, func(p *policy.Service) bool { return p.Protocol == policy.TCP })
}

func (in Inbound) listener() *Resource {
	chain := in.httpChain()
	if IsTCP(in.policies()) {
		chain = in.tcpChain()
	}
	chain.TransportSocketConnectTimeout = durationpb.New(10 * time.Second)
	return newResource(Listeners, InboundListener, &listenerv3.Listener{
		Name:             InboundListener,
		Address:          socketAddress(in.Listen.Addr().String(), in.Listen.Port()),
		EnableReusePort:  wrapperspb.Bool(false),
		TrafficDirection: corev3.TrafficDirection_INBOUND,
		FilterChains:     []*listenerv3.FilterChain{chain.FilterChain},
		// A caller whose machine has died would otherwise hold its connections to the application for good.
		TcpKeepalive: &corev3.TcpKeepalive{KeepaliveTime: count(60), KeepaliveInterval: count(10), KeepaliveProbes: count(6)},
	}, slices.Concat(chain.needs, identitySecrets)...)
}

func (in Inbound) socket(callers []*matcherv3.StringMatcher, versions *tlsv3.TlsParameters) *corev3.TransportSocket {
	common := identityTLS(in.Class.Discovery, callers)
	common.AlpnProtocols, common.TlsParams = []string{"h2", "http/1.1"}, versions
	return tlsSocket(&tlsv3.DownstreamTlsContext{
		CommonTlsContext:         common,
		RequireClientCertificate: wrapperspb.Bool(true),
		// A resumed session skips the check of the certificate.
		SessionTicketKeysType:            &tlsv3.DownstreamTlsContext_DisableStatelessSessionResumption{DisableStatelessSessionResumption: true},
		DisableStatefulSessionResumption: true,
	})
}

// httpChain depends on no policy, since a change to a listener drains its connections. The routes carry the rules.
func (in Inbound) httpChain() filterChain {
	// The sidecar's own filters, logs and reports are for the calls that its application makes.
	bare := &Proxy{class: Class{Discovery: in.Class.Discovery}, policy: policy.Default()}
	manager := bare.transparentManager(InboundListener, slices.Concat([]*hcmv3.HttpFilter{checkFilter()}, accessFilters())...)
	manager.ForwardClientCertDetails = hcmv3.HttpConnectionManager_SANITIZE_SET
	manager.SetCurrentClientCertDetails = &hcmv3.HttpConnectionManager_SetCurrentClientCertDetails{Uri: true}
	manager.HttpFilters = slices.Insert(manager.HttpFilters, len(manager.HttpFilters)-1, httpFilter("protect-identity", &mutationfilterv3.HeaderMutation{
		Mutations: &mutationfilterv3.Mutations{RequestTrailersMutations: []*mutationv3.HeaderMutation{forgedIdentity}},
	}))
	mutateEarly(manager, "protect-identity", forgedIdentity)
	manager.StreamIdleTimeout = durationpb.New(0) // the caller's proxy keeps the policy's limits
	manager.CommonHttpProtocolOptions.MaxConnectionDuration = durationpb.New(longestConnection)
	manager.Http1SafeMaxConnectionDuration = true
	manager.LocalReplyConfig = &hcmv3.LocalReplyConfig{Mappers: append(failureReplies(), in.refusalReplies()...)}
	manager.AccessLog = in.refusalLogs(rbacFilter)
	chain := httpChain(manager)
	chain.TransportSocket = in.socket([]*matcherv3.StringMatcher{in.identity(policy.AnyApp)}, nil)
	return chain
}

// tcpChain refuses callers in the handshake, since a filter would judge them only after a server that speaks first
// had done so. With TLS 1.2 the caller's handshake waits for the application to accept the connection, unless this
// Envoy stalls between its write and its next read. So a dead application is a failed connection, which the caller
// retries. With 1.3 the caller would always be done too early.
func (in Inbound) tcpChain() filterChain {
	chain := newFilterChain("envoy.filters.network.tcp_proxy", &tcpproxyv3.TcpProxy{
		StatPrefix:       InboundListener,
		IdleTimeout:      durationpb.New(0),
		ClusterSpecifier: &tcpproxyv3.TcpProxy_Cluster{Cluster: appCluster},
		AccessLog:        in.refusalLogs(tcpRBACFilter),
	}, Ref{Clusters, appCluster})
	if dryRun := in.tcpDryRun(); dryRun != nil {
		chain.Filters = append(newFilterChain(tcpRBACFilter, dryRun).Filters, chain.Filters...)
	}
	chain.TransportSocket = in.socket(in.tcpCallers(), &tlsv3.TlsParameters{TlsMaximumProtocolVersion: tlsv3.TlsParameters_TLSv1_2})
	return chain
}

func (in Inbound) routes() *Resource {
	to := func(cluster string) *routev3.Route {
		return &routev3.Route{Match: prefixMatch("/"), Action: &routev3.Route_Route{Route: &routev3.RouteAction{
			ClusterSpecifier: &routev3.RouteAction_Cluster{Cluster: cluster},
			Timeout:          durationpb.New(0),
			// These arise as the application closes a connection. If it is stopping, the retry is refused and marked.
			RetryPolicy: &routev3.RetryPolicy{
				RetryOn: "refused-stream,reset-before-request", NumRetries: count(2),
				RetryBackOff: &routev3.RetryPolicy_RetryBackOff{BaseInterval: durationpb.New(time.Millisecond)},
			},
		}}}
	}
	routes := append(in.checkRoutes(), in.refusedUpgrades())
	switch {
	case in.awaitsRules():
		routes = append(routes, &routev3.Route{
			Match: prefixMatch("/"), Action: reply(http.StatusServiceUnavailable, in.App+" has not registered yet, so its sidecar does not know who may call it"),
			ResponseHeadersToAdd: []*corev3.HeaderValueOption{setHeader(failureHeader, notConnected)},
		})
	case in.GRPC != 0:
		grpc := to(appHTTP2Cluster)
		grpc.Match.Grpc = &routev3.RouteMatch_GrpcRouteMatchOptions{}
		routes = append(routes, grpc, to(appCluster))
	default:
		routes = append(routes, to(appCluster))
	}
	host := anyHost(routes)
	host.TypedPerFilterConfig = in.accessRules()
	return envoyTable(&routev3.RouteConfiguration{
		Name:                            InboundListener,
		VirtualHosts:                    []*routev3.VirtualHost{host},
		ResponseHeadersToRemove:         []string{failureHeader},
		MostSpecificHeaderMutationsWins: true,
	})
}

// refusedUpgrades answers the upgrades that would carry requests past the rules, under any identity: those to HTTP/2,
// and those whose bytes would reach an application that has declined, and so reads them as its next request.
func (in Inbound) refusedUpgrades() *routev3.Route {
	offer, text := headerIs(savedPrefix+"upgrade", matching(`(?i)\C*(?:h2|http/)\C*`)), "takes no upgrade to another version of HTTP"
	if !in.Class.holdsUpgrades {
		offer, text = headerIs(savedPrefix+"upgrade", matching(`(?i)`+websocket)), "takes only upgrades to WebSocket, since its Envoy is older than 1.39"
		offer.InvertMatch = true
	}
	route := &routev3.Route{Match: prefixMatch("/"), Action: reply(http.StatusBadRequest, "the sidecar of "+in.App+" "+text)}
	route.Match.Headers = []*routev3.HeaderMatcher{{Name: "upgrade"}, offer}
	return route
}

// cluster leads to one of the application's ports, or with 0 to its main one.
func (in Inbound) cluster(name string, port uint16, protocol string) *Resource {
	settings, port := in.policies()[0], cmp.Or(port, in.Forward.Port())
	cluster := &clusterv3.Cluster{
		Name:            name,
		ConnectTimeout:  durationpb.New(*settings.Timeouts.Connect),
		CircuitBreakers: circuitBreakers(policy.Default().Defaults().Limits),
		LoadAssignment:  oneEndpoint(name, netip.AddrPortFrom(in.Forward.Addr(), port)),
		TypedExtensionProtocolOptions: map[string]*anypb.Any{
			"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": pack(httpOptions(protocol, Sidecar, *settings.Timeouts.IdleConnection)),
		},
	}
	// Envoy tries the next address at once if a connection is refused.
	endpoint := cluster.LoadAssignment.Endpoints[0].LbEndpoints[0].GetEndpoint()
	for _, ip := range in.AppAddresses()[1:] {
		endpoint.AdditionalAddresses = append(endpoint.AdditionalAddresses, &endpointv3.Endpoint_AdditionalAddress{Address: socketAddress(ip.String(), port)})
	}
	if in.TLS {
		// The application is on the sidecar's own machine, under an address that its certificate does not name.
		common := commonTLS(settings.TLS.CertFile, settings.TLS.KeyFile, "")
		common.TlsParams = upToTLS13
		cluster.TransportSocket = tlsSocket(&tlsv3.UpstreamTlsContext{CommonTlsContext: common})
	}
	return newResource(Clusters, name, cluster)
}

func oneEndpoint(cluster string, at netip.AddrPort) *endpointv3.ClusterLoadAssignment {
	return &endpointv3.ClusterLoadAssignment{ClusterName: cluster, Endpoints: []*endpointv3.LocalityLbEndpoints{{
		LbEndpoints: []*endpointv3.LbEndpoint{{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{
			Endpoint: &endpointv3.Endpoint{Address: socketAddress(at.Addr().String(), at.Port())},
		}}},
	}}}
}

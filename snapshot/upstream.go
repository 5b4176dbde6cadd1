package snapshot

import (
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

func (s Service) setConnections(cluster *clusterv3.Cluster, name ClusterName, role string) {
	cluster.ConnectTimeout = durationpb.New(*s.Policy.Timeouts.Connect)
	// A dead machine resets nothing, so only probes end the connections that were open to it.
	cluster.UpstreamConnectionOptions = &clusterv3.UpstreamConnectionOptions{
		TcpKeepalive: &corev3.TcpKeepalive{KeepaliveTime: count(10), KeepaliveInterval: count(3), KeepaliveProbes: count(3)},
	}
	cluster.TypedExtensionProtocolOptions = map[string]*anypb.Any{
		"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": pack(httpOptions(s.protocol(name, role), role, *s.Policy.Timeouts.IdleConnection)),
	}
	// A service's first secure endpoint reaches the cluster that a proxy already has, while the new one warms or
	// after it is rejected. Without a match it would get plain text.
	socket := trustingNobody()
	if s.TLS {
		socket = upstreamTLS(s.Policy.TLS)
	}
	cluster.TransportSocketMatches = forSecureEndpoints(socket)
}

func forSecureEndpoints(socket *corev3.TransportSocket) []*clusterv3.Cluster_TransportSocketMatch {
	return []*clusterv3.Cluster_TransportSocketMatch{{Name: "tls", Match: overTLS, TransportSocket: socket}}
}

func httpOptions(protocol, role string, idle time.Duration) *httpv3.HttpProtocolOptions {
	options := &httpv3.HttpProtocolOptions{CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{
		IdleTimeout:          durationpb.New(idle),
		MaxHeadersCount:      count(maxHeaders),
		MaxResponseHeadersKb: count(maxHeadersKB),
	}}
	http1, http2 := http1Options(), &corev3.Http2ProtocolOptions{}
	http1.EnableTrailers = role != Gateway // some servers would take a stranger's trailers for headers
	http1.AllowChunkedLength = true        // Envoy drops a chunked reply's Content-Length, so the caller sees one framing
	if protocol == policy.SameAsCaller {
		options.UpstreamProtocolOptions = &httpv3.HttpProtocolOptions_UseDownstreamProtocolConfig{
			UseDownstreamProtocolConfig: &httpv3.HttpProtocolOptions_UseDownstreamHttpConfig{HttpProtocolOptions: http1, Http2ProtocolOptions: http2},
		}
		return options
	}
	explicit := &httpv3.HttpProtocolOptions_ExplicitHttpConfig{
		ProtocolConfig: &httpv3.HttpProtocolOptions_ExplicitHttpConfig_HttpProtocolOptions{HttpProtocolOptions: http1},
	}
	if protocol == policy.HTTP2 {
		explicit.ProtocolConfig = &httpv3.HttpProtocolOptions_ExplicitHttpConfig_Http2ProtocolOptions{Http2ProtocolOptions: http2}
	}
	options.UpstreamProtocolOptions = &httpv3.HttpProtocolOptions_ExplicitHttpConfig_{ExplicitHttpConfig: explicit}
	return options
}

// protocol is what a proxy speaks to a cluster's instances. A TCP service has one too, for calls that name it in Host.
func (s Service) protocol(name ClusterName, role string) string {
	switch {
	case name.GRPC:
		return policy.HTTP2
	case s.Policy.Protocol == policy.HTTP1 || s.Policy.Protocol == policy.HTTP2:
		return s.Policy.Protocol
	case role == Gateway:
		return policy.HTTP1 // a browser's choice of HTTP/2 says nothing about the service
	default:
		return policy.SameAsCaller
	}
}

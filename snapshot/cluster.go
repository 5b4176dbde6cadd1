package snapshot

import (
	"strings"
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	httpv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/upstreams/http/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Cluster says how a proxy with the role connects to, and chooses among, the endpoints of the same name.
func (s Service) Cluster(name ClusterName, role string, discovery Discovery) *Resource {
	cluster := &clusterv3.Cluster{
		Name:                 name.String(),
		ClusterDiscoveryType: &clusterv3.Cluster_Type{Type: clusterv3.Cluster_EDS},
		EdsClusterConfig:     &clusterv3.Cluster_EdsClusterConfig{EdsConfig: discovery.source()},
		CircuitBreakers:      circuitBreakers(s.Policy.Limits),
	}
	if role == Proxyless {
		setProxylessBalancing(cluster, s.Policy)
	} else {
		setBalancing(cluster, s.Policy)
		s.setConnections(cluster, s.protocol(name, role))
		s.setHealthChecks(cluster)
		cluster.OutlierDetection = outlierDetection(s.Policy.Outliers)
		if strings.Contains(cluster.Name, ".") {
			cluster.AltStatName = strings.ReplaceAll(cluster.Name, ".", "_") // Envoy splits the names of stats at dots
		}
	}
	return newResource(Clusters, cluster.Name, cluster, Ref{Endpoints, cluster.Name})
}

func (s Service) protocol(name ClusterName, role string) string {
	switch {
	case name.GRPC:
		return policy.HTTP2
	case role == Gateway && s.Policy.Protocol == policy.SameAsCaller:
		return policy.HTTP1 // a browser's choice of HTTP/2 says nothing about the service
	default:
		return s.Policy.Protocol
	}
}

func setBalancing(cluster *clusterv3.Cluster, p *policy.Service) {
	cluster.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{
		// At Envoy's 50%, two dead hosts of three would both be used again. At 0%, ejecting all would fail all.
		HealthyPanicThreshold: &typev3.Percent{Value: 1},
		UpdateMergeWindow:     durationpb.New(0),
	}
	var slowStart *clusterv3.Cluster_SlowStartConfig
	if p.SlowStart != nil {
		slowStart = &clusterv3.Cluster_SlowStartConfig{SlowStartWindow: durationpb.New(*p.SlowStart)}
	}
	switch {
	case p.Balancing == policy.Random:
		cluster.LbPolicy = clusterv3.Cluster_RANDOM
	case p.Balancing == policy.Hash:
		// A ring grows with the ratio of the instances' weights, until building it stalls Envoy. This table cannot.
		cluster.LbPolicy = clusterv3.Cluster_MAGLEV
	case p.Balancing == policy.LeastRequest:
		cluster.LbPolicy = clusterv3.Cluster_LEAST_REQUEST
		cluster.LbConfig = &clusterv3.Cluster_LeastRequestLbConfig_{
			LeastRequestLbConfig: &clusterv3.Cluster_LeastRequestLbConfig{SlowStartConfig: slowStart},
		}
	case slowStart != nil:
		cluster.LbConfig = &clusterv3.Cluster_RoundRobinLbConfig_{
			RoundRobinLbConfig: &clusterv3.Cluster_RoundRobinLbConfig{SlowStartConfig: slowStart},
		}
	}
	if p.HintHeader != nil {
		cluster.LbSubsetConfig = &clusterv3.Cluster_LbSubsetConfig{
			FallbackPolicy:  clusterv3.Cluster_LbSubsetConfig_ANY_ENDPOINT,
			SubsetSelectors: []*clusterv3.Cluster_LbSubsetConfig_LbSubsetSelector{{Keys: []string{hintKey}}},
		}
	}
}

func (s Service) setConnections(cluster *clusterv3.Cluster, protocol string) {
	cluster.ConnectTimeout = durationpb.New(*s.Policy.Timeouts.Connect)
	// A dead machine resets nothing, so only probes end the connections that were open to it.
	cluster.UpstreamConnectionOptions = &clusterv3.UpstreamConnectionOptions{
		TcpKeepalive: &corev3.TcpKeepalive{KeepaliveTime: count(10), KeepaliveInterval: count(3), KeepaliveProbes: count(3)},
	}
	cluster.TypedExtensionProtocolOptions = map[string]*anypb.Any{
		"envoy.extensions.upstreams.http.v3.HttpProtocolOptions": pack(httpOptions(protocol, *s.Policy.Timeouts.IdleConnection)),
	}
	// A service's first secure endpoint reaches the cluster that a proxy already has, while the new one warms or
	// after it is rejected. Without a match it would get plain text.
	socket := trustingNobody
	if s.TLS {
		socket = upstreamTLS(s.Policy.TLS)
	}
	cluster.TransportSocketMatches = forSecureEndpoints(socket)
}

func forSecureEndpoints(socket *corev3.TransportSocket) []*clusterv3.Cluster_TransportSocketMatch {
	return []*clusterv3.Cluster_TransportSocketMatch{{Name: "tls", Match: overTLS, TransportSocket: socket}}
}

func httpOptions(protocol string, idle time.Duration) *httpv3.HttpProtocolOptions {
	options := &httpv3.HttpProtocolOptions{CommonHttpProtocolOptions: &corev3.HttpProtocolOptions{IdleTimeout: durationpb.New(idle)}}
	http1, http2 := &corev3.Http1ProtocolOptions{}, &corev3.Http2ProtocolOptions{}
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

func circuitBreakers(limits policy.Limits) *clusterv3.CircuitBreakers {
	breakers := &clusterv3.CircuitBreakers{Thresholds: []*clusterv3.CircuitBreakers_Thresholds{{
		MaxConnections:     count(*limits.Connections),
		MaxPendingRequests: count(*limits.Pending),
		MaxRequests:        count(*limits.Requests),
		// When most instances die, nearly every request needs a retry at once. Envoy's own limit is 3.
		MaxRetries: count(*limits.Requests),
	}}}
	if limits.ConnectionsPerInstance != nil {
		breakers.PerHostThresholds = []*clusterv3.CircuitBreakers_Thresholds{{MaxConnections: count(*limits.ConnectionsPerInstance)}}
	}
	return breakers
}

func outlierDetection(outliers policy.Outliers) *clusterv3.OutlierDetection {
	enforced := func(threshold int) int { return min(threshold, 1) * 100 }
	return &clusterv3.OutlierDetection{
		SplitExternalLocalOriginErrors:         true,
		ConsecutiveLocalOriginFailure:          count(*outliers.ConnectFailures),
		EnforcingConsecutiveLocalOriginFailure: count(enforced(*outliers.ConnectFailures)),
		Consecutive_5Xx:                        count(*outliers.ServerErrors),
		EnforcingConsecutive_5Xx:               count(enforced(*outliers.ServerErrors)),
		EnforcingSuccessRate:                   count(0),
		EnforcingLocalOriginSuccessRate:        count(0),
		Interval:                               durationpb.New(max(*outliers.EjectFor/2, 100*time.Millisecond)),
		BaseEjectionTime:                       durationpb.New(*outliers.EjectFor),
		MaxEjectionTime:                        durationpb.New(6 * *outliers.EjectFor),
		MaxEjectionPercent:                     count(*outliers.MaxPercent),
	}
}

func (s Service) setHealthChecks(cluster *clusterv3.Cluster) {
	if s.HealthPath == "" {
		return
	}
	check := s.Policy.HealthCheck
	// Otherwise an instance that has cancelled keeps its traffic until it fails a check.
	cluster.IgnoreHealthOnHostRemoval = true
	cluster.HealthChecks = []*corev3.HealthCheck{{
		Timeout:  durationpb.New(*check.Timeout),
		Interval: durationpb.New(*check.Interval),
		// Most sidecars never call most services.
		NoTrafficInterval:  durationpb.New(6 * *check.Interval),
		UnhealthyThreshold: count(*check.Failures),
		HealthyThreshold:   count(1),
		HealthChecker: &corev3.HealthCheck_HttpHealthCheck_{HttpHealthCheck: &corev3.HealthCheck_HttpHealthCheck{
			Path:             s.HealthPath,
			ExpectedStatuses: []*typev3.Int64Range{{Start: 200, End: 300}},
		}},
	}}
}

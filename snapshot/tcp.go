package snapshot

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// tcpChain passes each connection, unread, to one instance of a service.
func (p *Proxy) tcpChain(statPrefix string, service Service) filterChain {
	backoff := *service.Policy.Retries.Backoff
	proxy := &tcpproxyv3.TcpProxy{
		StatPrefix: statPrefix,
		// A pool may keep a connection idle for days. Keepalive probes find those to dead machines.
		IdleTimeout:        durationpb.New(0),
		MaxConnectAttempts: count(connectAttempts(service.Policy)),
		BackoffOptions:     &corev3.BackoffStrategy{BaseInterval: durationpb.New(backoff), MaxInterval: durationpb.New(10 * backoff)},
		AccessLog:          accessLogs(p.telemetry.AccessLog, connectionLogFields, responseFlags()),
	}
	p.addConnectionStats(statPrefix, proxy)
	// Only the last route applies: the others match on parts of a request.
	routes := service.envoyRoutes()
	action := routes[len(routes)-1].GetRoute()
	var needs []Ref
	if cluster := action.GetCluster(); cluster != "" {
		proxy.ClusterSpecifier = &tcpproxyv3.TcpProxy_Cluster{Cluster: cluster}
		needs = []Ref{{Clusters, cluster}}
	} else {
		split := &tcpproxyv3.TcpProxy_WeightedCluster{}
		for _, target := range action.GetWeightedClusters().GetClusters() {
			split.Clusters = append(split.Clusters, &tcpproxyv3.TcpProxy_WeightedCluster_ClusterWeight{Name: target.Name, Weight: target.Weight.GetValue()})
			needs = append(needs, Ref{Clusters, target.Name})
		}
		proxy.ClusterSpecifier = &tcpproxyv3.TcpProxy_WeightedClusters{WeightedClusters: split}
	}
	return newFilterChain("envoy.filters.network.tcp_proxy", proxy, needs...)
}

// connectAttempts gets a connection past as many dead instances as a request's retries do. Envoy's TCP proxy does
// not remember which instances it has tried, so it may pick each again until that one is ejected.
func connectAttempts(p *policy.Service) int {
	const mostForOneInstance = 5
	return 1 + *p.Retries.Count*min(max(*p.Outliers.ConnectFailures, 1), mostForOneInstance)
}

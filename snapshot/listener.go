package snapshot

import (
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	listenerv3 "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// filterChain is one way to serve a listener's connections, and the resources that it refers to.
type filterChain struct {
	*listenerv3.FilterChain
	needs []Ref
}

func newFilterChain(filter string, config proto.Message, needs ...Ref) filterChain {
	return filterChain{&listenerv3.FilterChain{Filters: []*listenerv3.Filter{{
		Name:       filter,
		ConfigType: &listenerv3.Filter_TypedConfig{TypedConfig: pack(config)},
	}}}, needs}
}

// listener opens a port on the proxy's address.
func (p *Proxy) listener(name string, port uint16, chains ...filterChain) *Resource {
	listener := &listenerv3.Listener{
		Name:    name,
		Address: socketAddress(p.class.Listen.Addr().String(), port),
		// With this, a second Envoy on the same port silently takes half of the connections. That suits only a
		// local-port, which all of a machine's sidecars open at once: Envoy crashes if it loses such a race.
		EnableReusePort: wrapperspb.Bool(strings.HasPrefix(name, localPrefix)),
	}
	if p.class.Role == Sidecar {
		listener.TrafficDirection = corev3.TrafficDirection_OUTBOUND // its spans are then a client's
	}
	if p.class.Role == Gateway {
		listener.PerConnectionBufferLimitBytes = count(gatewayReadBytes)
	}
	var needs []Ref
	for _, chain := range chains {
		listener.FilterChains = append(listener.FilterChains, chain.FilterChain)
		needs = append(needs, chain.needs...)
	}
	for _, cluster := range p.filterClusters() {
		needs = append(needs, Ref{Clusters, cluster.String()})
	}
	resource := newResource(Listeners, name, listener, needs...)
	resource.Confidential = len(p.ownFilters()) > 0
	return resource
}

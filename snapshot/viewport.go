package snapshot

import (
	"net/netip"
	"slices"
	"strconv"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// ViewPort is an extra sidecar port that leads to one service whatever the Host. A Eureka view lists it in place
// of the service's instances. Views may share a port only if it leads to the same service in each.
type ViewPort struct {
	View string
	// Service must pass IsServiceName.
	Service string
	Port    uint16
}

// ListenerName is the name under which sidecars accept or reject the port. Its route table has the same name, so
// that when a port passes to another service, connections that are already open follow.
func (v ViewPort) ListenerName() string { return "view/" + strconv.Itoa(int(v.Port)) }

func (p *Proxy) viewListeners() []*Resource {
	var listeners []*Resource
	for _, port := range p.viewPorts {
		manager := p.connectionManager(port.ListenerName(), port.ListenerName())
		listeners = append(listeners, socketListener(port.ListenerName(), netip.AddrPortFrom(p.class.Listen.Addr(), port.Port), manager, nil))
	}
	slices.SortStableFunc(listeners, (*Resource).Compare)
	return slices.CompactFunc(listeners, func(a, b *Resource) bool { return a.Name == b.Name })
}

// viewRoutes restores the Host that the caller sent when it chose instances itself, so that redirects and
// generated links keep working.
func viewRoutes(name string, service Service) *Resource {
	routes := service.envoyRoutes(false)
	for _, route := range routes {
		route.GetRoute().HostRewriteSpecifier = &routev3.RouteAction_AutoHostRewrite{AutoHostRewrite: wrapperspb.Bool(true)}
	}
	return envoyTable(&routev3.RouteConfiguration{Name: name, VirtualHosts: []*routev3.VirtualHost{anyHost(routes)}})
}

package snapshot

import (
	"strconv"

	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// ViewPort is an extra sidecar port that leads to one service whatever the Host. A Eureka view lists it in place
// of the service's instances. Views may share a port only if it leads to the same service in each.
type ViewPort struct {
	View string
	// Service must pass IsServiceName.
	Service string
	Port    uint16
}

// ListenerName is the name under which sidecars accept or reject the port. For an HTTP service its route table has
// the same name, so that when a port passes to another service, connections that are already open follow.
func (v ViewPort) ListenerName() string { return "view/" + strconv.Itoa(int(v.Port)) }

// servicePort is a view's port or a service's local-port.
type servicePort struct {
	service string
	number  uint16
}

// localPrefix starts the name of a local-port's listener and route table.
const localPrefix = "local/"

func (p *Proxy) portListener(name string, port servicePort) *Resource {
	service := Service{Name: port.service, Policy: p.policy.Service(port.service)}
	if service.Policy.Protocol == policy.TCP {
		return p.listener(name, port.number, p.tcpChain(name, service))
	}
	manager := p.transparentManager(name)
	manager.HttpProtocolOptions.DefaultHostForHttp_10 = "localhost" // any will do, since the routes replace it
	return p.listener(name, port.number, httpChain(manager))
}

func (p *Proxy) portRoutes(name string, service Service) *Resource {
	routes := withInstanceHost(service.envoyRoutes())
	if p.telemetry.Tracing != nil {
		// Envoy names a span after the Host, which here is the sidecar's own address.
		for _, route := range routes {
			route.Decorator = &routev3.Decorator{Operation: "egress " + service.Name, Propagate: wrapperspb.Bool(false)}
		}
	}
	return p.transparentTable(&routev3.RouteConfiguration{Name: name, VirtualHosts: []*routev3.VirtualHost{anyHost(routes)}})
}

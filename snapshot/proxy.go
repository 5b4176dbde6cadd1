package snapshot

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Proxy is a class of Envoy under one policy: which clusters it holds, and its listeners and routes.
type Proxy struct {
	class     Class
	policy    *policy.Policy
	telemetry policy.Telemetry

	// A proxy holds every service, or those listed. For a gateway, the value says whether gRPC is exposed.
	holdsAll bool
	listed   map[string]bool
	onDemand bool
	// called are the further clusters that its filters and routes lead to.
	called map[ClusterName]bool

	// ports are a sidecar's further ports, by the names of their listeners.
	ports map[string]servicePort
	// gateway is nil for a sidecar, and for a gateway that the policy does not name.
	gateway *policy.Gateway
	tables  map[string]exposureSet
}

// Under drops what makes no difference to a Proxy with the policy, so that more classes share one.
func (c Class) Under(p *policy.Policy) Class {
	c.Zone = ""
	if sidecar, named := p.Sidecar(c.Name); c.Role == Sidecar && !named && sidecar.Tracing == nil {
		c.Name = ""
	}
	return c
}

// NewProxy applies a policy to a class. A proxyless class has no wildcard, so its Proxy holds nothing.
func NewProxy(class Class, p *policy.Policy, viewPorts []ViewPort, tables GatewayTables) *Proxy {
	proxy := &Proxy{class: class, policy: p, listed: map[string]bool{}, ports: map[string]servicePort{}}
	switch class.Role {
	case Sidecar:
		proxy.becomeSidecar(viewPorts)
	case Gateway:
		proxy.becomeGateway(tables)
	}
	proxy.called = proxy.calledClusters()
	return proxy
}

// becomeSidecar lets the policy's list, which operators can change live, win over the node's.
// Only the node can ask for services on demand, because its bootstrap must use delta xDS.
func (p *Proxy) becomeSidecar(viewPorts []ViewPort) {
	sidecar, _ := p.policy.Sidecar(p.class.Name)
	p.telemetry = sidecar.Telemetry
	names := sidecar.Services
	switch {
	case p.class.FetchesOnDemand():
		p.onDemand = true
	case names != nil:
	case p.class.services == "" || p.class.services == AllServices:
		p.holdsAll = true
	default:
		names = strings.Split(p.class.services, ",")
	}
	for _, name := range names {
		p.listed[strings.ToLower(name)] = true
	}
	if p.class.noExtraPorts {
		return
	}
	for _, name := range p.policy.Names() {
		if port := p.policy.Service(name).LocalPort; port != 0 && (p.holdsAll || p.onDemand || p.listed[name]) {
			p.open(localPrefix+strconv.Itoa(port), servicePort{name, uint16(port)})
		}
	}
	views := strings.Split(p.class.views, ",")
	for _, port := range viewPorts {
		if p.class.views == "" || slices.Contains(views, strings.ToLower(port.View)) {
			p.open(port.ListenerName(), servicePort{port.Service, port.Port})
		}
	}
}

func (p *Proxy) open(listener string, port servicePort) {
	p.ports[listener], p.listed[port.service] = port, true
}

func (p *Proxy) becomeGateway(tables GatewayTables) {
	gateway, named := p.policy.Gateway(p.class.Name)
	if !named {
		return
	}
	p.gateway, p.tables, p.telemetry = &gateway, tables[p.class.Name], gateway.Telemetry
	for _, exposure := range gateway.Expose {
		name := strings.ToLower(exposure.Service)
		p.listed[name] = p.listed[name] || exposure.GRPC
	}
}

// Holds reports whether one of a service's clusters is in the proxy's wildcard.
func (p *Proxy) Holds(name ClusterName, traits Traits) bool {
	if tracing := p.telemetry.Tracing; p.called[name] || (tracing != nil && name == collectorCluster(tracing)) {
		return true
	}
	exposesGRPC, listed := p.listed[name.Service]
	if p.gateway != nil {
		return listed && (!name.GRPC || exposesGRPC)
	}
	return (listed || p.holdsAll) && (!name.GRPC || traits.GRPCPort)
}

// Listeners returns the proxy's listeners, sorted by name.
func (p *Proxy) Listeners() []*Resource {
	switch {
	case p.gateway != nil:
		return []*Resource{p.gatewayListener()}
	case p.class.Role == Sidecar:
		listeners := []*Resource{p.sidecarListener()}
		for name, port := range p.ports {
			listeners = append(listeners, p.portListener(name, port))
		}
		slices.SortFunc(listeners, (*Resource).Compare)
		return listeners
	default:
		return nil
	}
}

// Routes returns the route table with the name, or nil. services gives any service that a policy or a view names,
// and names yields the names of all services.
func (p *Proxy) Routes(name string, services func(name string) Service, names iter.Seq[string]) *Resource {
	if open, found := p.tables[name]; found {
		return p.gatewayRoutes(name, open, services)
	}
	if p.class.Role == Sidecar && name == Sidecar {
		return p.sidecarRoutes(services, names)
	}
	// A port that has changed to TCP keeps its routes, for the HTTP connections that are still open.
	if port, found := p.ports[name]; found {
		return p.portRoutes(name, services(port.service))
	}
	return nil
}

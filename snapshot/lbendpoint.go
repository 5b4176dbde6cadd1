package snapshot

import (
	"cmp"
	"net/netip"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// The namespaces and keys of an endpoint's metadata.
const (
	transportNamespace = "envoy.transport_socket_match"
	transportKey       = "transport"
	balancerNamespace  = "envoy.lb"
	hintKey            = "hint"
	ownNamespace       = "rollcall"
	instanceKey        = "instance"
)

var overTLS = stringStruct(transportKey, "tls")

// maxEncodings covers an instance with two ports that both Envoy and gRPC call.
const maxEncodings = 4

// encoding is an instance as one element of lb_endpoints, with all else that those bytes depend on.
type encoding struct {
	use   endpointUse
	bytes []byte
}

type endpointUse struct {
	service                Service
	addr                   netip.AddrPort
	weight                 uint32
	proxyless, instanceIDs bool
}

// encoded remembers its result in the candidate, so that a change to a large service marshals one endpoint and
// copies the rest.
func (b assignmentBuilder) encoded(e Endpoint, weight uint32) []byte {
	port := e.Port
	if b.grpcPorts {
		port = e.GRPCPort
	}
	use := endpointUse{b.Service, netip.AddrPortFrom(e.IP, port), weight, b.Proxyless, b.InstanceIDs}
	e.mu.Lock()
	defer e.mu.Unlock()
	for i := range e.encodings {
		if e.encodings[i].use == use {
			return e.encodings[i].bytes
		}
	}
	bytes := marshal(&endpointv3.LocalityLbEndpoints{LbEndpoints: []*endpointv3.LbEndpoint{b.lbEndpoint(e, port, weight)}})
	if len(e.encodings) == maxEncodings {
		e.encodings = e.encodings[1:]
	}
	e.encodings = append(e.encodings, encoding{use, bytes})
	return bytes
}

func (b assignmentBuilder) lbEndpoint(e Endpoint, port uint16, weight uint32) *endpointv3.LbEndpoint {
	endpoint := &endpointv3.Endpoint{Address: socketAddress(e.IP.String(), port)}
	lb := &endpointv3.LbEndpoint{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: endpoint}}
	if b.Proxyless {
		return lb
	}
	endpoint.Hostname = b.hostname(e, port)
	endpoint.HealthCheckConfig = b.healthCheckConfig(e)
	lb.Metadata = b.metadata(e)
	if weight > 1 {
		lb.LoadBalancingWeight = wrapperspb.UInt32(weight)
	}
	return lb
}

// hostname is the Host that a Java caller would have sent, unless it must be the name in a certificate.
func (b assignmentBuilder) hostname(e Endpoint, port uint16) string {
	if e.TLS && b.Policy.TLS.ServerName == "" {
		return cmp.Or(e.hostName.Name, b.Name)
	}
	return cmp.Or(e.hostName, e.ipAddr).WithPort(port)
}

func (b assignmentBuilder) healthCheckConfig(e Endpoint) *endpointv3.Endpoint_HealthCheckConfig {
	if b.HealthPath == "" {
		return nil
	}
	// A cluster has one path, and an instance that has another would fail a check of it.
	if b.Policy.HealthCheck.Path == "" && e.healthPath != b.HealthPath {
		return &endpointv3.Endpoint_HealthCheckConfig{DisableActiveHealthCheck: true}
	}
	port := cmp.Or(e.healthPort, e.Port)
	return &endpointv3.Endpoint_HealthCheckConfig{PortValue: uint32(port), Hostname: cmp.Or(e.hostName, e.ipAddr).WithPort(port)}
}

// metadata holds only what routing uses: an instance's own may be large or private.
func (b assignmentBuilder) metadata(e Endpoint) *corev3.Metadata {
	hinted := b.Policy.HintHeader != nil && e.Metadata.Get(hintKey) != ""
	if !e.TLS && !hinted && !b.InstanceIDs {
		return nil
	}
	namespaces := map[string]*structpb.Struct{}
	if e.TLS {
		namespaces[transportNamespace] = overTLS
	}
	if hinted {
		namespaces[balancerNamespace] = stringStruct(hintKey, validText(e.Metadata.Get(hintKey)))
	}
	if b.InstanceIDs {
		namespaces[ownNamespace] = stringStruct(instanceKey, validText(e.ID))
	}
	return &corev3.Metadata{FilterMetadata: namespaces}
}

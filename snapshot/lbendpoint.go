package snapshot

import (
	"cmp"
	"net/netip"
	"unique"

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

// maxEncodings covers an instance with two ports that Envoy and gRPC call, with certificates and without.
const maxEncodings = 6

// encoding is an instance as one element of lb_endpoints. A candidate has a list of them, newest first.
type encoding struct {
	use   endpointUse
	bytes string
	older *encoding
}

// endpointUse is all else that an encoding depends on.
type endpointUse struct {
	style  unique.Handle[endpointStyle]
	ip     netip.Addr
	weight uint32
	port   uint16
}

// endpointStyle is the part of an endpointUse that an assignment's endpoints share.
type endpointStyle struct {
	service                                           Service
	proxyless, instanceIDs, checksSuspects, mutualTLS bool
}

// encoded remembers its result in the candidate, so that a change to a large service marshals one endpoint and
// copies the rest. Of two that are stored at the same moment one is lost, and made again when next needed.
func (b assignmentBuilder) encoded(e Endpoint, weight uint32) string {
	use := endpointUse{b.style, e.IP, weight, e.Port}
	if b.grpcPorts {
		use.port = e.GRPCPort
	}
	newest, count := e.encodings.Load(), 0
	for known := newest; known != nil; known = known.older {
		if count++; known.use == use {
			return known.bytes
		}
	}
	if count == maxEncodings {
		newest = nil
	}
	bytes := string(marshal(&endpointv3.LocalityLbEndpoints{LbEndpoints: []*endpointv3.LbEndpoint{b.lbEndpoint(e, use.port, weight)}}))
	e.encodings.Store(&encoding{use, bytes, newest})
	return bytes
}

// viaSidecar reports whether callers reach the instance through its inbound sidecar.
func (b assignmentBuilder) viaSidecar(e Endpoint) bool { return b.MutualTLS && e.MeshPort != 0 }

// dialled is the port to which callers connect, to reach one of the instance's own.
func (b assignmentBuilder) dialled(e Endpoint, own uint16) uint16 {
	if b.viaSidecar(e) {
		return e.MeshPort
	}
	return own
}

func (b assignmentBuilder) lbEndpoint(e Endpoint, port uint16, weight uint32) *endpointv3.LbEndpoint {
	endpoint := &endpointv3.Endpoint{Address: socketAddress(e.IP.String(), b.dialled(e, port))}
	lb := &endpointv3.LbEndpoint{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: endpoint}}
	if weight > 1 {
		lb.LoadBalancingWeight = wrapperspb.UInt32(weight)
	}
	if b.Proxyless {
		return lb
	}
	if e.Suspicion.Avoided() || b.defersCheck(e) {
		lb.HealthStatus = corev3.HealthStatus_DEGRADED
	}
	endpoint.Hostname = b.hostname(e, port)
	endpoint.HealthCheckConfig = b.healthCheckConfig(e)
	lb.Metadata = b.metadata(e)
	return lb
}

// hostname is the Host that a Java caller would have sent, unless it may be taken for the name in a certificate.
// That is so even with a server-name, for a proxy whose cluster is older or its own, except where a view needs the Host.
func (b assignmentBuilder) hostname(e Endpoint, port uint16) string {
	if e.TLS && !b.viaSidecar(e) && (b.Policy.TLS.ServerName == "" || (!b.rewritesHost() && !b.Policy.SendsInstanceHost())) {
		return cmp.Or(e.hostName.Name, b.Name)
	}
	if e.hostName.Name != "" && b.Policy.SendsInstanceHost() && ((e.TLS && port == 443) || (!e.TLS && port == 80)) {
		return e.hostName.Name // as in the host's own URL
	}
	return cmp.Or(e.hostName, e.ipAddr).WithPort(port)
}

// metadata holds only what routing uses: an instance's own may be large or private.
func (b assignmentBuilder) metadata(e Endpoint) *corev3.Metadata {
	hinted := b.Policy.HintHeader != nil && e.Labels.Get(hintKey) != ""
	if !e.TLS && !b.viaSidecar(e) && !hinted && !b.InstanceIDs {
		return nil
	}
	namespaces := map[string]*structpb.Struct{}
	if b.viaSidecar(e) {
		namespaces[transportNamespace] = overMutualTLS
	} else if e.TLS {
		namespaces[transportNamespace] = overTLS
	}
	if hinted {
		namespaces[balancerNamespace] = stringStruct(hintKey, validText(e.Labels.Get(hintKey)))
	}
	if b.InstanceIDs {
		namespaces[ownNamespace] = stringStruct(instanceKey, validText(e.ID))
	}
	return &corev3.Metadata{FilterMetadata: namespaces}
}

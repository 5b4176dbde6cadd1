package load

import (
	"fmt"
	"iter"
	"net"
	"sync"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"github.com/envoyproxy/go-control-plane/pkg/resource/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Field numbers. The first three are the same in both variants' responses.
const (
	resourcesField = 2
	typeField      = 4
	nonceField     = 5
	versionField   = 1
	// bodyField holds the Any of a delta resource, and the bytes of an Any.
	bodyField = 2
	nameField = 1
)

// proxy speaks ADS as Envoy does, but does not decode what it is sent.
type proxy struct {
	fleet   *Proxies
	id      string
	names   []string
	watches map[string]*watch
	buffers *buffers
}

func (p *proxy) request(node *corev3.Node, typeURL, version, nonce string) proto.Message {
	var names []string
	if typeURL == resource.EndpointType && (nonce == "" || p.fleet.Variant == harness.SotW) {
		names = p.names
	}
	if p.fleet.Variant == harness.Delta {
		return &discoveryv3.DeltaDiscoveryRequest{Node: node, TypeUrl: typeURL, ResponseNonce: nonce, ResourceNamesSubscribe: names}
	}
	return &discoveryv3.DiscoveryRequest{Node: node, TypeUrl: typeURL, ResponseNonce: nonce, VersionInfo: version, ResourceNames: names}
}

// sidecarRole is in every bootstrap that Rollcall prints, and makes each endpoint a few bytes longer.
var sidecarRole = &structpb.Struct{Fields: map[string]*structpb.Value{"rollcall.role": structpb.NewStringValue("sidecar")}}

func sidecarNode(id string) *corev3.Node {
	return &corev3.Node{Id: id, Cluster: "bench", UserAgentName: "envoy", Metadata: sidecarRole}
}

// envoyExtensions is as many and as long as those in the node of Envoy 1.40, marshalled: about 60 KB.
var envoyExtensions = sync.OnceValue(func() []byte {
	const extensions, withType = 516, 428
	var node corev3.Node
	for i := range extensions {
		extension := &corev3.Extension{Name: fmt.Sprintf("envoy.extension.%017d", i), Category: fmt.Sprintf("envoy.category.%09d", i/8)}
		if i < withType {
			extension.TypeUrls = []string{fmt.Sprintf("envoy.extensions.%037d.v3.Config", i)}
		}
		node.Extensions = append(node.Extensions, extension)
	}
	encoded, _ := proto.Marshal(&node) // its text is valid
	return encoded
})

// run acknowledges responses until the connection fails.
func (p *proxy) run(conn net.Conn) error {
	method := discoveryv3.AggregatedDiscoveryService_StreamAggregatedResources_FullMethodName
	if p.fleet.Variant == harness.Delta {
		method = discoveryv3.AggregatedDiscoveryService_DeltaAggregatedResources_FullMethodName
	}
	s := openStream(conn, method, p.buffers)
	node := sidecarNode(p.id)
	if p.fleet.ListExtensions {
		node.ProtoReflect().SetUnknown(envoyExtensions())
	}
	s.send(p.request(node, resource.EndpointType, "", ""))
	if p.fleet.Clusters {
		s.send(p.request(nil, resource.ClusterType, "", ""))
	}
	for {
		response, err := s.receive()
		if err != nil {
			return err
		}
		typeURL := string(field(response, typeField))
		for body := range fields(response, resourcesField) {
			if err := p.take(typeURL, body); err != nil {
				return err
			}
		}
		s.send(p.request(nil, typeURL, string(field(response, versionField)), string(field(response, nonceField))))
	}
}

func (p *proxy) take(typeURL string, body []byte) error {
	if typeURL == resource.ClusterType {
		p.fleet.clusters.Add(1)
		return nil
	}
	if p.fleet.Variant == harness.Delta {
		body = field(body, bodyField)
	}
	assignment := field(body, bodyField)
	w := p.watches[string(field(assignment, nameField))]
	if w == nil {
		return fmt.Errorf("got the endpoints of %q without asking", field(assignment, nameField))
	}
	if first := w.hold(assignment); first {
		p.fleet.unfilled.Add(-1)
	}
	return nil
}

// fields yields each value of a length-prefixed field of a protobuf message.
func fields(message []byte, want protowire.Number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for {
			number, _, size := protowire.ConsumeField(message)
			if size < 0 {
				return
			}
			if number == want {
				if value, _ := protowire.ConsumeBytes(message[protowire.SizeTag(number):]); !yield(value) {
					return
				}
			}
			message = message[size:]
		}
	}
}

func field(message []byte, want protowire.Number) []byte {
	for value := range fields(message, want) {
		return value
	}
	return nil
}

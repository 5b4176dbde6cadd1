package xds

import (
	"bytes"
	"cmp"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// request is a discovery request of either variant.
type request struct {
	node    *corev3.Node
	typeURL string
	nonce   string
	failure *rpcstatus.Status
	// resumed says that the client holds resources from an earlier stream.
	resumed bool
	// names is the whole subscription in state of the world, and the additions to it in delta.
	names []string
	// sameNames says that a state-of-the-world request repeats the type's last list, which is then not decoded.
	sameNames bool
	// Only delta has these.
	unsubscribe []string
	versions    map[string]string
}

// Field numbers in DiscoveryRequest, DeltaDiscoveryRequest and Node.
const (
	sotwNodeField       protowire.Number = 2
	sotwNamesField      protowire.Number = 3
	deltaNodeField      protowire.Number = 1
	nodeExtensionsField protowire.Number = 9
)

// reader decodes one stream's requests. Most of an acknowledgement's bytes are repeats, which it skips:
// Envoy's node, tens of kilobytes unless the bootstrap says otherwise, and in state of the world every name.
type reader struct {
	stream *stream
	last   request
	// lists holds each type's last names as they came.
	lists [everyType][]byte
}

func (r *reader) next() (request, error) {
	err := r.stream.wire.RecvMsg(r)
	req := r.last
	r.last = request{}
	return req, err
}

// codec is gRPC's protobuf codec, except that it lets a reader decode for itself, and a message is encoded already.
type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(from any) (mem.BufferSlice, error) {
	if m, isMessage := from.(*message); isMessage {
		return m.pieces, nil
	}
	return c.CodecV2.Marshal(from)
}

func (c codec) Unmarshal(data mem.BufferSlice, into any) error {
	r, isReader := into.(*reader)
	if !isReader {
		return c.CodecV2.Unmarshal(data, into)
	}
	buffer := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer buffer.Free()
	if r.stream.variant == Delta {
		return r.decodeDelta(buffer.ReadOnlyData())
	}
	return r.decodeStateOfTheWorld(buffer.ReadOnlyData())
}

func (r *reader) decodeDelta(data []byte) error {
	var m discoveryv3.DeltaDiscoveryRequest
	node, _, err := r.decode(data, &m, deltaNodeField, 0)
	if err != nil {
		return err
	}
	r.last = request{
		node: node, typeURL: m.TypeUrl, nonce: m.ResponseNonce, failure: m.ErrorDetail,
		resumed: len(m.InitialResourceVersions) > 0, versions: m.InitialResourceVersions,
		names: m.ResourceNamesSubscribe, unsubscribe: m.ResourceNamesUnsubscribe,
	}
	return nil
}

func (r *reader) decodeStateOfTheWorld(data []byte) error {
	var m discoveryv3.DiscoveryRequest
	node, list, err := r.decode(data, &m, sotwNodeField, sotwNamesField)
	if err != nil {
		return err
	}
	r.last = request{
		node: node, typeURL: m.TypeUrl, nonce: m.ResponseNonce, failure: m.ErrorDetail,
		resumed: m.VersionInfo != "", sameNames: true,
	}
	if t, served := r.stream.typeOf(m.TypeUrl); served && !bytes.Equal(list, r.lists[t]) {
		r.lists[t] = bytes.Clone(list)
		err = proto.Unmarshal(list, &m)
		r.last.names, r.last.sameNames = m.ResourceNames, false
	}
	return err
}

// decode reads a request's fields into the message, except for two. It returns the node apart, unless the stream
// has one already, and the stretch of data that holds the field to defer.
func (r *reader) decode(data []byte, into proto.Message, nodeField, toDefer protowire.Number) (node *corev3.Node, deferred []byte, err error) {
	knowsNode, from := r.stream.started.Load(), 0
	err = eachField(data, func(number protowire.Number, kind protowire.Type, start, end int) error {
		switch {
		case number == toDefer:
			if deferred == nil {
				from = start
			}
			deferred = data[from:end]
		case number != nodeField || kind != protowire.BytesType:
			return merge.Unmarshal(data[start:end], into)
		case !knowsNode:
			node = cmp.Or(node, &corev3.Node{})
			return mergeNode(data[start:end], node)
		}
		return nil
	})
	return node, deferred, err
}

var merge = proto.UnmarshalOptions{Merge: true, DiscardUnknown: true, AllowPartial: true}

// mergeNode leaves out Envoy's hundreds of extensions, which would be most of what a connection costs.
func mergeNode(field []byte, into *corev3.Node) error {
	_, _, tagSize := protowire.ConsumeTag(field)
	data, _ := protowire.ConsumeBytes(field[tagSize:])
	return eachField(data, func(number protowire.Number, _ protowire.Type, start, end int) error {
		if number == nodeExtensionsField {
			return nil
		}
		return merge.Unmarshal(data[start:end], into)
	})
}

func eachField(data []byte, visit func(number protowire.Number, kind protowire.Type, start, end int) error) error {
	for at := 0; at < len(data); {
		number, kind, size := protowire.ConsumeField(data[at:])
		if size < 0 {
			return protowire.ParseError(size)
		}
		if err := visit(number, kind, at, at+size); err != nil {
			return err
		}
		at += size
	}
	return nil
}

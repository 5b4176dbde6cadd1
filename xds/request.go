package xds

import (
	"bytes"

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

// Field numbers in DiscoveryRequest and DeltaDiscoveryRequest.
const (
	sotwNodeField  protowire.Number = 2
	sotwNamesField protowire.Number = 3
	deltaNodeField protowire.Number = 1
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

// codec is gRPC's protobuf codec, except that it lets a reader decode for itself.
type codec struct{ encoding.CodecV2 }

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
	if _, err := r.decodeExcept(data, &m, deltaNodeField, 0); err != nil {
		return err
	}
	r.last = request{
		node: m.Node, typeURL: m.TypeUrl, nonce: m.ResponseNonce, failure: m.ErrorDetail,
		resumed: len(m.InitialResourceVersions) > 0, versions: m.InitialResourceVersions,
		names: m.ResourceNamesSubscribe, unsubscribe: m.ResourceNamesUnsubscribe,
	}
	return nil
}

func (r *reader) decodeStateOfTheWorld(data []byte) error {
	var m discoveryv3.DiscoveryRequest
	list, err := r.decodeExcept(data, &m, sotwNodeField, sotwNamesField)
	if err != nil {
		return err
	}
	r.last = request{
		node: m.Node, typeURL: m.TypeUrl, nonce: m.ResponseNonce, failure: m.ErrorDetail,
		resumed: m.VersionInfo != "", sameNames: true,
	}
	if t, served := r.stream.typeOf(m.TypeUrl); served && !bytes.Equal(list, r.lists[t]) {
		r.lists[t] = bytes.Clone(list)
		err = proto.Unmarshal(list, &m)
		r.last.names, r.last.sameNames = m.ResourceNames, false
	}
	return err
}

// decodeExcept leaves out a node that is already known and the field to defer, whose stretch of data it returns.
func (r *reader) decodeExcept(data []byte, into proto.Message, node, toDefer protowire.Number) (deferred []byte, err error) {
	knowsNode, from := r.stream.started.Load(), 0
	for at := 0; at < len(data) && err == nil; {
		number, _, size := protowire.ConsumeField(data[at:])
		switch {
		case size < 0:
			return nil, protowire.ParseError(size)
		case number == toDefer:
			if deferred == nil {
				from = at
			}
			deferred = data[from : at+size]
		case number != node || !knowsNode:
			err = proto.UnmarshalOptions{Merge: true, DiscardUnknown: true, AllowPartial: true}.Unmarshal(data[at:at+size], into)
		}
		at += size
	}
	return deferred, err
}

package xds

import (
	"bytes"
	"cmp"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// request is a discovery request of either variant.
type request struct {
	node *corev3.Node
	typ  snapshot.Type
	// unserved is the URL of a type that the stream does not serve, in which case typ means nothing.
	unserved *string
	// nonce is 0 if it is none that this server could have sent.
	nonce   uint64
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

// requestFields numbers the fields of a variant's request. Those that it lacks are 0.
type requestFields struct {
	node, typeURL, nonce, failure, names protowire.Number
	version, unsubscribe, versions       protowire.Number
}

var (
	sotwFields  = requestFields{version: 1, node: 2, names: 3, typeURL: 4, nonce: 5, failure: 6}
	deltaFields = requestFields{node: 1, typeURL: 2, names: 3, unsubscribe: 4, versions: 5, nonce: 6, failure: 7}
)

// Field numbers in Node, and in the entries of a map.
const (
	nodeExtensionsField protowire.Number = 9
	keyField            protowire.Number = 1
	valueField          protowire.Number = 2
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

func (r *reader) decode(data []byte) error {
	fields := &sotwFields
	if r.stream.variant == Delta {
		fields = &deltaFields
	}
	// The stretch of data that holds the names is read last, when their type is known.
	var from, to, count int
	var typeURL []byte
	req := &r.last
	err := eachField(data, func(f field) error {
		switch f.number {
		case fields.typeURL:
			typeURL = f.value
		case fields.names:
			if count++; count == 1 {
				from = f.start
			}
			to = f.end
		default:
			return req.set(f, fields, !r.stream.started.Load())
		}
		return nil
	})
	if err != nil {
		return err
	}
	var served bool
	if req.typ, served = r.stream.typeOf(typeURL); !served {
		req.unserved = new(string(typeURL))
		return nil
	}
	return r.decodeNames(data[from:to], fields.names, count)
}

func (r *reader) decodeNames(list []byte, number protowire.Number, count int) error {
	req := &r.last
	if r.stream.variant == StateOfTheWorld {
		if req.sameNames = bytes.Equal(list, r.lists[req.typ]); req.sameNames {
			return nil
		}
		r.lists[req.typ] = bytes.Clone(list)
	}
	req.names = make([]string, 0, count)
	return eachField(list, func(f field) (err error) {
		if f.number == number {
			req.names, err = appendText(req.names, f.value)
		}
		return err
	})
}

func (req *request) set(f field, fields *requestFields, needsNode bool) (err error) {
	switch f.number {
	case fields.nonce:
		req.nonce, _ = strconv.ParseUint(string(f.value), nonceBase, 64) // any other is stale
	case fields.version:
		req.resumed = len(f.value) > 0
	case fields.node:
		if needsNode {
			req.node = cmp.Or(req.node, &corev3.Node{})
			err = mergeNode(f.value, req.node)
		}
	case fields.failure:
		req.failure = cmp.Or(req.failure, &rpcstatus.Status{})
		err = merge.Unmarshal(f.value, req.failure)
	case fields.unsubscribe:
		req.unsubscribe, err = appendText(req.unsubscribe, f.value)
	case fields.versions:
		err = req.addVersion(f.value)
	}
	return err
}

func (req *request) addVersion(entry []byte) error {
	var name, version string
	err := eachField(entry, func(f field) (err error) {
		switch f.number {
		case keyField:
			name, err = text(f.value)
		case valueField:
			version, err = text(f.value)
		}
		return err
	})
	put(&req.versions, name, version)
	req.resumed = true
	return err
}

var merge = proto.UnmarshalOptions{Merge: true, DiscardUnknown: true, AllowPartial: true}

// mergeNode leaves out Envoy's hundreds of extensions, which would be most of what a connection costs.
func mergeNode(data []byte, into *corev3.Node) error {
	return eachField(data, func(f field) error {
		if f.number == nodeExtensionsField {
			return nil
		}
		return merge.Unmarshal(data[f.start:f.end], into)
	})
}

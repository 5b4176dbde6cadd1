package xds

import (
	"bytes"
	"cmp"
	"fmt"
	"strconv"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"google.golang.org/grpc/codes"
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
	nonce uint64
	// failure is the reason for a rejection, and otherwise nil.
	failure *string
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

// Field numbers in Node, in Status, and in the entries of a map.
const (
	nodeExtensionsField protowire.Number = 9
	statusMessageField  protowire.Number = 2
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
	// overLimit is not returned to gRPC, which would report it as an internal error.
	overLimit error
}

func (r *reader) next() (request, error) {
	err := r.stream.wire.RecvMsg(r)
	if err == nil && r.overLimit != nil {
		err = r.stream.refuse(codes.ResourceExhausted, r.overLimit)
	}
	req := r.last
	r.last = request{}
	return req, err
}

func (r *reader) decode(data []byte) error {
	fields := &sotwFields
	if r.stream.variant == Delta {
		fields = &deltaFields
	}
	// This pass only measures what could be large once decoded, so that it is claimed first.
	var lists span
	var names, items, nodeBytes int
	var typeURL []byte
	req := &r.last
	err := eachField(data, func(f field) error {
		switch f.number {
		case fields.typeURL:
			typeURL = f.value
		case fields.names:
			names++
			lists.cover(f)
		case fields.unsubscribe, fields.versions:
			items++
		case fields.node:
			if !r.stream.started.Load() {
				items++
				return eachNodeField(f.value, func(field []byte) error { nodeBytes += decodedSize(field); return nil })
			}
		default:
			return req.set(f, fields)
		}
		return nil
	})
	if err != nil {
		return err
	}
	var served bool
	if req.typ, served = r.stream.typeOf(typeURL); !served {
		req.unserved = new(string(typeURL))
	}
	list, keepsList := data[lists.start:lists.end], served && r.stream.variant == StateOfTheWorld
	if req.sameNames = keepsList && bytes.Equal(list, r.lists[req.typ]); req.sameNames {
		names, keepsList = 0, false
	}

	footprint := &r.stream.footprint
	if keepsList {
		footprint.kept += len(list) - len(r.lists[req.typ])
		r.lists[req.typ] = bytes.Clone(list)
	}
	if names+items == 0 {
		return nil // an acknowledgement
	}
	footprint.kept, footprint.request = footprint.kept+nodeBytes, len(data)+(names+items)*itemBytes
	if nodeBytes > maxNodeBytes {
		r.overLimit = fmt.Errorf("the node would take more than the limit of %d MiB: shorten its metadata", maxNodeBytes>>20)
		return nil
	}
	if r.overLimit = footprint.update(); r.overLimit != nil {
		return nil
	}
	req.names = make([]string, 0, names)
	return eachField(data, func(f field) error { return r.add(f, fields) })
}

// span is the stretch of a message that holds some fields.
type span struct{ start, end int }

func (s *span) cover(f field) {
	if s.end == 0 {
		s.start = f.start
	}
	s.end = f.end
}

// add decodes the fields that have been claimed for.
func (r *reader) add(f field, fields *requestFields) (err error) {
	req := &r.last
	switch {
	case f.number == fields.names && !req.sameNames:
		req.names, err = appendText(req.names, f.value)
	case f.number == fields.unsubscribe:
		req.unsubscribe, err = appendText(req.unsubscribe, f.value)
	case f.number == fields.versions:
		err = req.addVersion(f.value)
	case f.number == fields.node && !r.stream.started.Load():
		req.node = cmp.Or(req.node, &corev3.Node{})
		err = eachNodeField(f.value, func(field []byte) error { return merge.Unmarshal(field, req.node) })
	}
	return err
}

// set decodes the fields that every acknowledgement or rejection has.
func (req *request) set(f field, fields *requestFields) error {
	switch f.number {
	case fields.nonce:
		req.nonce, _ = strconv.ParseUint(string(f.value), nonceBase, 64) // any other is stale
	case fields.version:
		req.resumed = len(f.value) > 0
	case fields.failure:
		req.failure = cmp.Or(req.failure, new(string))
		return eachField(f.value, func(f field) (err error) {
			if f.number == statusMessageField {
				*req.failure, err = text(f.value)
			}
			return err
		})
	}
	return nil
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

// eachNodeField leaves out Envoy's hundreds of extensions, which would be most of what a connection costs.
func eachNodeField(node []byte, visit func(field []byte) error) error {
	return eachField(node, func(f field) error {
		if f.number == nodeExtensionsField {
			return nil
		}
		return visit(node[f.start:f.end])
	})
}

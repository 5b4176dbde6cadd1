package xds

import (
	"bytes"
	"cmp"
	"errors"
	"strconv"
	"unicode/utf8"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// request is a discovery request of either variant.
type request struct {
	node    *corev3.Node
	typeURL string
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
	req := &r.last
	err := eachField(data, func(f field) error {
		if f.number != fields.names {
			return req.set(f, fields, !r.stream.started.Load())
		}
		if count++; count == 1 {
			from = f.start
		}
		to = f.end
		return nil
	})
	t, served := r.stream.typeOf(req.typeURL)
	if err != nil || !served {
		return err
	}
	list := data[from:to]
	if r.stream.variant == StateOfTheWorld {
		if req.sameNames = bytes.Equal(list, r.lists[t]); req.sameNames {
			return nil
		}
		r.lists[t] = bytes.Clone(list)
	}
	req.names = make([]string, 0, count)
	return eachField(list, func(f field) (err error) {
		if f.number == fields.names {
			req.names, err = appendText(req.names, f.value)
		}
		return err
	})
}

func (req *request) set(f field, fields *requestFields, needsNode bool) (err error) {
	switch f.number {
	case fields.typeURL:
		req.typeURL, err = typeURL(f.value)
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

// typeURL allocates nothing for a type that is served.
func typeURL(value []byte) (string, error) {
	for t := range snapshot.TypeCount {
		if string(value) == t.URL() {
			return t.URL(), nil
		}
	}
	return text(value)
}

func text(value []byte) (string, error) {
	if !utf8.Valid(value) {
		return "", errors.New("a string field is not valid UTF-8")
	}
	return string(value), nil
}

func appendText(to []string, value []byte) ([]string, error) {
	decoded, err := text(value)
	return append(to, decoded), err
}

// field lies from start to end in its message.
type field struct {
	number     protowire.Number
	value      []byte
	start, end int
}

// eachField visits the fields that have a length, which are all that requests and nodes have.
func eachField(data []byte, visit func(field) error) error {
	for at := 0; at < len(data); {
		number, kind, tagSize := protowire.ConsumeTag(data[at:])
		if tagSize < 0 {
			return protowire.ParseError(tagSize)
		}
		f, size := field{number: number, start: at}, 0
		if kind == protowire.BytesType {
			f.value, size = protowire.ConsumeBytes(data[at+tagSize:])
		} else {
			size = protowire.ConsumeFieldValue(number, kind, data[at+tagSize:])
		}
		if size < 0 {
			return protowire.ParseError(size)
		}
		at += tagSize + size
		if f.end = at; kind != protowire.BytesType {
			continue
		}
		if err := visit(f); err != nil {
			return err
		}
	}
	return nil
}

package xds

import (
	"hash/fnv"
	"strconv"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// Variant is the flavour of the protocol that a stream speaks.
type Variant string

// The variants of xDS.
const (
	StateOfTheWorld Variant = "sotw"
	Delta           Variant = "delta"
)

// Field numbers in DiscoveryResponse, DeltaDiscoveryResponse, Resource and Any.
const (
	versionField           protowire.Number = 1
	resourcesField         protowire.Number = 2
	typeField              protowire.Number = 4
	nonceField             protowire.Number = 5
	sotwControlPlaneField  protowire.Number = 6
	removedField           protowire.Number = 6
	deltaControlPlaneField protowire.Number = 7

	resourceBodyField protowire.Number = 2
	resourceNameField protowire.Number = 3
	anyTypeField      protowire.Number = 1
	anyValueField     protowire.Number = 2
)

// shareFrom is the size from which a resource is cheaper to refer to than to copy.
const shareFrom = 256

// message is an encoded response in pieces. Resources are among them as they are, so a push to a thousand proxies
// holds no thousand copies.
type message struct {
	pieces mem.BufferSlice
	// open is the piece being written.
	open []byte
}

// newMessage makes room for the watches' resources. Too little would only cost a copy.
func newMessage(watches []*watch) *message {
	const envelope = 160
	copied, pieces := envelope, 1
	for _, w := range watches {
		copied += envelope
		if w.sent != nil && len(w.sent.Body.Value) < shareFrom {
			copied += len(w.sent.Body.Value)
		} else {
			pieces += 2
		}
	}
	return &message{open: make([]byte, 0, copied), pieces: make(mem.BufferSlice, 0, pieces)}
}

func (m *message) length(field protowire.Number, size int) {
	m.open = protowire.AppendVarint(protowire.AppendTag(m.open, field, protowire.BytesType), uint64(size))
}

func (m *message) text(field protowire.Number, text string) {
	m.length(field, len(text))
	m.open = append(m.open, text...)
}

func (m *message) bytes(field protowire.Number, shared []byte) {
	m.length(field, len(shared))
	if len(shared) < shareFrom {
		m.open = append(m.open, shared...)
		return
	}
	m.pieces = append(m.pieces, mem.SliceBuffer(m.open), mem.SliceBuffer(shared))
	m.open = m.open[len(m.open):]
}

// sizeOfFields is the encoded size of fields with values of these sizes.
func sizeOfFields(sizes ...int) (total int) {
	for _, size := range sizes {
		total += 1 + protowire.SizeBytes(size) // every number above fits in a tag of one byte
	}
	return total
}

func (m *message) resource(name string, r *snapshot.Resource, variant Variant) {
	field, size := resourcesField, sizeOfFields(len(r.Body.TypeUrl), len(r.Body.Value))
	if variant == Delta {
		m.length(resourcesField, sizeOfFields(len(name), len(r.Version), size))
		m.text(resourceNameField, name)
		m.text(versionField, r.Version)
		field = resourceBodyField
	}
	m.length(field, size)
	m.text(anyTypeField, r.Body.TypeUrl)
	m.bytes(anyValueField, r.Body.Value)
}

// frame puts the watches' last sent resources into a response. controlPlane is encoded already.
func (v Variant) frame(t snapshot.Type, watches []*watch, nonce string, controlPlane []byte) *message {
	m := newMessage(watches)
	m.text(versionField, versionOf(watches))
	m.text(typeField, t.URL())
	m.text(nonceField, nonce)
	if len(controlPlane) > 0 && v == Delta {
		m.bytes(deltaControlPlaneField, controlPlane)
	} else if len(controlPlane) > 0 {
		m.bytes(sotwControlPlaneField, controlPlane)
	}
	for _, w := range watches {
		if w.sent != nil {
			m.resource(w.name, w.sent, v)
		} else if v == Delta {
			m.text(removedField, w.name)
		}
	}
	if len(m.open) > 0 {
		m.pieces = append(m.pieces, mem.SliceBuffer(m.open))
	}
	return m
}

// versionOf depends on a response's content alone, in any order, so replicas agree on it.
func versionOf(watches []*watch) string {
	var sum uint64
	var count int
	var last string
	for _, w := range watches {
		if w.sent != nil {
			hash := fnv.New64a()
			hash.Write([]byte(w.sent.Version))
			sum, count, last = sum+hash.Sum64(), count+1, w.sent.Version
		}
	}
	if count == 1 {
		return last
	}
	return strconv.FormatUint(sum, 16)
}

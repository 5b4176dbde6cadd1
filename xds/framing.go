package xds

import (
	"hash/fnv"
	"slices"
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

// Field numbers in DiscoveryResponse and DeltaDiscoveryResponse.
const (
	versionField           protowire.Number = 1
	typeField              protowire.Number = 4
	nonceField             protowire.Number = 5
	sotwControlPlaneField  protowire.Number = 6
	removedField           protowire.Number = 6
	deltaControlPlaneField protowire.Number = 7
)

// nonceBase is that of a nonce's digits.
const nonceBase = 36

// message is an encoded response in pieces. Resources are among them as they are, so a push to a thousand proxies
// holds no thousand copies.
type message struct {
	pieces mem.BufferSlice
	// head is the first piece, with all but the resources.
	head mem.SliceBuffer

	// These make a push of one resource a single allocation.
	roomForPieces [2]mem.Buffer
	roomForHead   [144]byte
}

// frame puts the watches' last sent resources into a response. controlPlane is encoded already.
func (v Variant) frame(t snapshot.Type, watches []*watch, nonce uint64, controlPlane string) *message {
	m := &message{}
	m.pieces = append(slices.Grow(m.roomForPieces[:0], 1+len(watches)), &m.head)
	m.head = appendField(m.roomForHead[:0], versionField, versionOf(watches))
	m.head = appendField(m.head, typeField, t.URL())
	m.head = appendField(m.head, nonceField, string(strconv.AppendUint(make([]byte, 0, 16), nonce, nonceBase)))
	if len(controlPlane) > 0 && v == Delta {
		m.head = appendField(m.head, deltaControlPlaneField, controlPlane)
	} else if len(controlPlane) > 0 {
		m.head = appendField(m.head, sotwControlPlaneField, controlPlane)
	}
	for _, w := range watches {
		switch {
		case w.sent != nil && v == Delta:
			m.pieces = append(m.pieces, (*mem.SliceBuffer)(&w.sent.Named))
		case w.sent != nil:
			m.pieces = append(m.pieces, (*mem.SliceBuffer)(&w.sent.Bare))
		case v == Delta:
			m.head = appendField(m.head, removedField, w.name)
		}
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

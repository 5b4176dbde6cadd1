package xds

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
)

// joinedRequests has buffers of 16 KiB to 1 MiB, for requests that came in pieces. For Envoy's first, gRPC's own pool
// would clear a whole mebibyte. Only a size that the machine cannot address is an error.
var joinedRequests, _ = mem.NewBinaryTieredBufferPool(14, 15, 16, 17, 18, 19, 20)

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
	buffer := data.MaterializeToBuffer(joinedRequests)
	defer buffer.Free()
	return r.decode(buffer.ReadOnlyData())
}

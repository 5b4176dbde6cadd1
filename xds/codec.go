package xds

import (
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
)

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
	return r.decode(buffer.ReadOnlyData())
}

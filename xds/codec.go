package xds

import (
	"fmt"

	statusv3 "github.com/envoyproxy/go-control-plane/envoy/service/status/v3"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// maxOtherRequestBytes bounds all but discovery requests. gRPC decodes a unary one before its caller is checked.
const maxOtherRequestBytes = 64 << 10

// joinedRequests has buffers of 16 KiB to 1 MiB, for requests that came in pieces. For Envoy's first, gRPC's own pool
// would clear a whole mebibyte. Only a size that the machine cannot address is an error.
var joinedRequests, _ = mem.NewBinaryTieredBufferPool(14, 15, 16, 17, 18, 19, 20)

// codec is gRPC's protobuf codec, except that it lets a reader decode for itself, and a message is encoded already.
type codec struct{ encoding.CodecV2 }

func (c codec) Marshal(from any) (mem.BufferSlice, error) {
	switch m := from.(type) {
	case *message:
		return m.pieces, nil
	case *statusv3.ClientStatusResponse:
		data, err := proto.Marshal(m)
		return mem.BufferSlice{mem.NewBuffer(&data, keepsAlive{reply: m})}, err
	}
	return c.CodecV2.Marshal(from)
}

func (c codec) Unmarshal(data mem.BufferSlice, into any) error {
	r, isReader := into.(interface{ decode([]byte) error })
	if !isReader && data.Len() > maxOtherRequestBytes {
		return fmt.Errorf("the request is larger than the limit of %d bytes", maxOtherRequestBytes)
	} else if !isReader {
		return c.CodecV2.Unmarshal(data, into)
	}
	buffer := data.MaterializeToBuffer(joinedRequests)
	defer buffer.Free()
	return r.decode(buffer.ReadOnlyData())
}

// keepsAlive keeps a reply, and so its claim, from being collected while its bytes wait to be sent.
type keepsAlive struct {
	mem.NopBufferPool
	reply any
}

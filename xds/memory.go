package xds

import (
	"context"
	"errors"

	"go.uber.org/zap"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/internal/quota"
)

// This file estimates what a stream holds, and claims it from the caller's quota. There is no limit on streams or
// names besides, so a proxy can always come back with whatever it was sent.

const (
	// watchBytes is for any watch, and namedBytes for the source's side of one that is asked for by name.
	watchBytes = 160
	namedBytes = 80
	// A name that the source does not know has resources of its own, which repeat it.
	unknownBytes  = 800
	unknownGrowth = 5
	// itemBytes is for a name or version in a request, and fieldBytes for a field of a node.
	itemBytes  = 96
	fieldBytes = 128
	// maxNodeBytes leaves room for a list of 10,000 services in the metadata.
	maxNodeBytes = 4 << 20
	// maxNodeText bounds a node's id, cluster and zone, which are kept after it has left.
	maxNodeText = 4 << 10
)

// footprint is a stream's claim. Only the goroutine that reads uses it.
type footprint struct {
	claim *quota.Claim
	// kept is the node and the last lists of names, and request is for the request being handled.
	kept, request int
	subscriptions int
	claimed       int
}

// update brings the claim in line with the other fields.
func (f *footprint) update() error {
	total := f.kept + f.request + f.subscriptions
	if total == f.claimed {
		return nil
	}
	err := f.claim.Grow(total - f.claimed)
	if err == nil {
		f.claimed = total
	}
	return err
}

// claimSubscriptions needs the proxy's lock. What the server adds between requests is claimed at their acknowledgement.
func (st *stream) claimSubscriptions() error {
	st.footprint.subscriptions = 0
	for _, sub := range st.subs {
		if sub != nil {
			st.footprint.subscriptions += sub.bytes
		}
	}
	return st.footprint.update()
}

func (w *watch) weigh(bytes int) {
	w.sub.bytes += bytes - int(w.bytes)
	w.bytes = int32(bytes)
}

func (st *stream) refuse(code codes.Code, err error) error {
	if errors.Is(err, context.Canceled) { // the proxy has left, and its claim has ended with its stream
		return status.FromContextError(err).Err()
	}
	st.server.refused.Add(1)
	st.log().Warn("refusing a proxy", zap.Error(err))
	return status.Error(code, err.Error())
}

// decodedSize estimates what protobuf makes of a message. Text that happens to read as a message only adds to it.
func decodedSize(data []byte) int { return len(data) + fieldBytes*countFields(data, 0) }

func countFields(data []byte, depth int) (count int) {
	const deepest = 32
	if depth == deepest {
		return len(data) / 2
	}
	_ = eachField(data, func(f field) error { // a fault ends the count, as it would end the decoding
		count += 1 + countFields(f.value, depth+1)
		return nil
	})
	return count
}

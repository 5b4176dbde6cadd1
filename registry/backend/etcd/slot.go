package etcd

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"io"
	"io/fs"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// maxSlotBytes is far above what compresses into etcd's limit on a request.
const maxSlotBytes = 256 << 20

// Slot is a key that holds one value, compressed, for nodes that start later. It lies beside the keys that nodes watch.
// Each call makes a connection of its own, as calls are rare and the first comes before the node has joined.
type Slot struct {
	Connection   Connection
	Prefix, Name string
	Log          *zap.Logger
}

func (k Slot) String() string {
	return strings.TrimRight(cmp.Or(k.Prefix, DefaultPrefix), "/") + "/" + k.Name
}

// Read waits until etcd answers, since a node can serve nothing without it. It returns fs.ErrNotExist if no node has
// written the key.
func (k Slot) Read(ctx context.Context) ([]byte, error) {
	response, err := k.do(ctx, clientv3.OpGet(k.String()))
	if err != nil && ctx.Err() == nil {
		k.Log.Warn("the start waits for etcd", zap.Stringer("key", k), zap.Error(err))
	}
	for err != nil && wait.For(ctx, reportInterval) {
		response, err = k.do(ctx, clientv3.OpGet(k.String()))
	}
	if err != nil {
		return nil, err
	}
	found := response.Responses[0].GetResponseRange().Kvs
	if len(found) == 0 {
		return nil, fs.ErrNotExist
	}
	inflated, err := gzip.NewReader(bytes.NewReader(found[0].Value))
	if err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(inflated, maxSlotBytes))
}

// Write replaces the value.
func (k Slot) Write(ctx context.Context, text []byte) error {
	var value strings.Builder
	compressor := gzip.NewWriter(&value)
	_, _ = compressor.Write(text) // a Builder takes everything
	_ = compressor.Close()
	_, err := k.do(ctx, clientv3.OpPut(k.String(), value.String()))
	return err
}

func (k Slot) do(ctx context.Context, op clientv3.Op) (*clientv3.TxnResponse, error) {
	c, err := k.Connection.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	return c.txn(ctx, nil, op)
}

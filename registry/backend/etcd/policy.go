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
)

// maxPolicyBytes is far above what policy files compress into etcd's limit on a request.
const maxPolicyBytes = 256 << 20

// PolicyKey holds a fleet's last good policy. It lies beside the keys that nodes watch, since only a start reads it.
// Each call makes a connection of its own, as calls are rare and the first comes before the node has joined.
type PolicyKey struct {
	Connection Connection
	Prefix     string
}

func (k PolicyKey) String() string {
	return strings.TrimRight(cmp.Or(k.Prefix, DefaultPrefix), "/") + "/policy"
}

// Read returns fs.ErrNotExist if no node has written the key.
func (k PolicyKey) Read(ctx context.Context) ([]byte, error) {
	response, err := k.do(ctx, clientv3.OpGet(k.String()))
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
	return io.ReadAll(io.LimitReader(inflated, maxPolicyBytes))
}

// Write replaces the value.
func (k PolicyKey) Write(ctx context.Context, policy []byte) error {
	var value strings.Builder
	compressor := gzip.NewWriter(&value)
	_, _ = compressor.Write(policy) // a Builder takes everything
	_ = compressor.Close()
	_, err := k.do(ctx, clientv3.OpPut(k.String(), value.String()))
	return err
}

func (k PolicyKey) do(ctx context.Context, op clientv3.Op) (*clientv3.TxnResponse, error) {
	c, err := k.Connection.dial(ctx)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	return c.txn(ctx, nil, op)
}

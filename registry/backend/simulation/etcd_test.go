package simulation

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// memoryEtcd has the part of etcd's API that the backend uses: transactions, ranges and watches.
type memoryEtcd struct {
	mu sync.Mutex
	// history has the events of each revision from 2 on.
	history [][]*clientv3.Event
	keys    map[string]*mvccpb.KeyValue
	changed wait.Broadcast
}

func (e *memoryEtcd) revision() int64 { return int64(len(e.history)) + 1 }

func replay(history [][]*clientv3.Event) map[string]*mvccpb.KeyValue {
	keys := map[string]*mvccpb.KeyValue{}
	for _, event := range slices.Concat(history...) {
		if keys[string(event.Kv.Key)] = event.Kv; event.Type == mvccpb.DELETE {
			delete(keys, string(event.Kv.Key))
		}
	}
	return keys
}

// restore goes back to a backup that was taken some share of the way through. A share of 0 is a wipe.
func (e *memoryEtcd) restore(share float64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.history = slices.Clone(e.history[:int(share*float64(len(e.history)))])
	e.keys = replay(e.history)
}

func (e *memoryEtcd) transact(request *pb.TxnRequest) (*pb.TxnResponse, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var events []*clientv3.Event
	response, err := e.run(request, &events)
	if err != nil {
		return nil, err
	}
	if len(events) > 0 {
		e.history = append(e.history, events)
		e.changed.Send()
	}
	response.Header = &pb.ResponseHeader{Revision: e.revision()}
	return response, nil
}

func (e *memoryEtcd) run(request *pb.TxnRequest, events *[]*clientv3.Event) (*pb.TxnResponse, error) {
	response := &pb.TxnResponse{}
	if slices.ContainsFunc(request.Compare, func(c *pb.Compare) bool { return !e.holds(c) }) {
		return response, nil
	}
	response.Succeeded = true
	for _, op := range request.Success {
		result := &pb.ResponseOp{}
		if put := op.GetRequestPut(); put != nil {
			kv := &mvccpb.KeyValue{Key: put.Key, Value: put.Value, ModRevision: e.revision() + 1}
			e.keys[string(put.Key)], *events = kv, append(*events, &clientv3.Event{Type: mvccpb.PUT, Kv: kv})
		} else if remove := op.GetRequestDeleteRange(); remove != nil && e.keys[string(remove.Key)] != nil {
			delete(e.keys, string(remove.Key))
			*events = append(*events, &clientv3.Event{Type: mvccpb.DELETE, Kv: &mvccpb.KeyValue{Key: remove.Key, ModRevision: e.revision() + 1}})
		} else if nested := op.GetRequestTxn(); nested != nil {
			if _, err := e.run(nested, events); err != nil {
				return nil, err
			}
		} else if read := op.GetRequestRange(); read != nil {
			if read.Revision > e.revision() {
				return nil, rpctypes.ErrGRPCFutureRev
			}
			result.Response = &pb.ResponseOp_ResponseRange{ResponseRange: e.read(read)}
		}
		response.Responses = append(response.Responses, result)
	}
	return response, nil
}

func (e *memoryEtcd) holds(c *pb.Compare) bool {
	kv := e.keys[string(c.Key)]
	if c.Target == pb.Compare_VALUE {
		return kv != nil && bytes.Equal(kv.Value, c.GetValue())
	}
	order := cmp.Compare(kv.GetModRevision(), c.GetModRevision())
	return c.Result == pb.Compare_EQUAL && order == 0 || c.Result == pb.Compare_GREATER && order > 0
}

func (e *memoryEtcd) read(request *pb.RangeRequest) *pb.RangeResponse {
	keys, response := e.keys, &pb.RangeResponse{}
	if request.Revision > 0 && request.Revision < e.revision() {
		keys = replay(e.history[:request.Revision-1])
	}
	for _, key := range slices.Sorted(maps.Keys(keys)) {
		if key == string(request.Key) || key > string(request.Key) && key < string(request.RangeEnd) {
			response.Kvs = append(response.Kvs, keys[key])
		}
	}
	return response
}

// etcdClient is one node's way to a memoryEtcd, over the network.
type etcdClient struct {
	pb.KVClient
	clientv3.Watcher
	etcd    *memoryEtcd
	network *network
	from    int
}

func (c etcdClient) open(ctx context.Context) *clientv3.Client {
	client := clientv3.NewCtxClient(ctx)
	client.KV, client.Watcher = clientv3.NewKVFromKVClient(c, client), c
	return client
}

func (c etcdClient) Txn(ctx context.Context, request *pb.TxnRequest, _ ...grpc.CallOption) (*pb.TxnResponse, error) {
	if err := c.network.carry(ctx, c.from, etcdHost); err != nil {
		return nil, err
	}
	response, err := c.etcd.transact(request)
	return response, errors.Join(err, c.network.carry(ctx, etcdHost, c.from))
}

func (c etcdClient) Range(ctx context.Context, request *pb.RangeRequest, _ ...grpc.CallOption) (*pb.RangeResponse, error) {
	response, err := c.Txn(ctx, &pb.TxnRequest{Success: []*pb.RequestOp{{Request: &pb.RequestOp_RequestRange{RequestRange: request}}}})
	if err != nil {
		return nil, err
	}
	return response.Responses[0].GetResponseRange(), nil
}

// Watch resumes by itself after a cut, at the revision that it had reached, as the real client does.
func (c etcdClient) Watch(ctx context.Context, _ string, options ...clientv3.OpOption) clientv3.WatchChan {
	responses := make(chan clientv3.WatchResponse)
	go func() {
		defer close(responses)
		for next := clientv3.OpGet("", options...).Rev(); ctx.Err() == nil; {
			c.etcd.mu.Lock()
			missed, changed := c.etcd.history[min(next-2, int64(len(c.etcd.history))):], c.etcd.changed.Next()
			c.etcd.mu.Unlock()
			if len(missed) == 0 {
				wait.Until(ctx, changed)
			} else if c.network.carry(ctx, etcdHost, c.from) != nil {
				wait.For(ctx, tick)
			} else {
				select {
				case responses <- clientv3.WatchResponse{Events: slices.Concat(missed...)}:
					next += int64(len(missed))
				case <-ctx.Done():
				}
			}
		}
	}()
	return responses
}

func (etcdClient) Close() error { return nil }

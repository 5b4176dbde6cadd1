package etcd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
)

const (
	requestTimeout = 5 * time.Second
	// keepAlive is the least that gRPC allows.
	keepAlive = 10 * time.Second
)

// Connection says how to reach etcd. Its functions, which may be nil, are called for each new connection,
// so that what they return can rotate.
type Connection struct {
	Endpoints []string
	TLS       func() (*tls.Config, error)
	User      string
	Password  func() (string, error)
	// InProcess, if set, supplies a client that has no connection, in place of dialling Endpoints.
	InProcess func(context.Context) *clientv3.Client
}

func (c Connection) config() (config clientv3.Config, err error) {
	config = clientv3.Config{
		Endpoints: c.Endpoints, Username: c.User, Logger: zap.NewNop(),
		DialTimeout: requestTimeout, DialKeepAliveTime: keepAlive, DialKeepAliveTimeout: maxSilence,
	}
	if c.TLS != nil {
		if config.TLS, err = c.TLS(); err != nil {
			return config, err
		}
	}
	if c.Password != nil {
		config.Password, err = c.Password()
	}
	return config, err
}

// client is etcd's own, and remembers why a request timed out: etcd's replaces that with "deadline exceeded",
// which would hide a refused connection or a bad certificate.
type client struct {
	*clientv3.Client
	lastTimeout atomic.Pointer[string]
}

// dial returns a client that lasts no longer than ctx. With a password, it waits for etcd to accept it.
func (c Connection) dial(ctx context.Context) (*client, error) {
	if c.InProcess != nil {
		return &client{Client: c.InProcess(ctx)}, nil
	}
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	dialled := &client{}
	retry := backoff.DefaultConfig
	retry.BaseDelay, retry.MaxDelay = reportInterval/5, reportInterval // gRPC's own reaches two minutes
	config.Context = ctx
	config.DialOptions = []grpc.DialOption{
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: retry, MinConnectTimeout: requestTimeout}),
		grpc.WithChainUnaryInterceptor(dialled.noteTimeout),
		grpc.WithNoProxy(), // https_proxy is likely to be the sidecar, which depends on this server
	}
	dialled.Client, err = clientv3.New(config)
	return dialled, dialled.explain(err)
}

func (c *client) noteTimeout(ctx context.Context, method string, request, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	err := invoke(ctx, method, request, reply, conn, options...)
	if status.Code(err) == codes.DeadlineExceeded {
		c.lastTimeout.Store(new(strings.TrimPrefix(status.Convert(err).Message(), "latest balancer error: ")))
	}
	return err
}

// refused reports whether every member refuses connections.
func (c *client) refused() bool {
	conn := c.ActiveConnection()
	return conn != nil && conn.GetState() == connectivity.TransientFailure
}

func (c *client) explain(err error) error {
	if cause := c.lastTimeout.Load(); cause != nil && errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer in %v: %s", requestTimeout, *cause)
	}
	return err
}

// txn is how everything is asked of etcd. A member without a leader refuses it at once.
func (c *client) txn(ctx context.Context, conditions []clientv3.Cmp, ops ...clientv3.Op) (*clientv3.TxnResponse, error) {
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), requestTimeout)
	defer cancel()
	response, err := c.Txn(ctx).If(conditions...).Then(ops...).Commit()
	return response, c.explain(err)
}

// unchanged holds if a key was last written at a revision, or with 0 if it does not exist.
func unchanged(key string, revision int64) clientv3.Cmp {
	return clientv3.Compare(clientv3.ModRevision(key), "=", revision)
}

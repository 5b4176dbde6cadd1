// Package xds serves a snapshot.Source to Envoy and gRPC: ADS and the separate discovery services, each as
// state of the world and as delta. One engine does the work; the two variants only frame its messages.
package xds

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/proto"
	"google.golang.org/grpc/keepalive"
	protobuf "google.golang.org/protobuf/proto"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

// Defaults for the Options of the same names.
const (
	DefaultMaxStreams       = 100_000
	DefaultMaxNames         = 50_000
	DefaultMaxConnectionAge = 30 * time.Minute
	DefaultStuckAfter       = 2 * time.Minute
	DefaultMaxHold          = 5 * time.Second
)

const (
	// A delta client that reconnects lists every name and version it holds, which can pass gRPC's 4 MiB.
	maxRequestBytes = 16 << 20
	// maxStreamsPerConnection also bounds calls that no interceptor has seen yet. Past it, Envoy connects again.
	maxStreamsPerConnection = 1024
	// stopGrace is how long clients get to read the end of their streams.
	stopGrace = time.Second
)

// Options configures a Server. Only Source is required.
type Options struct {
	Source snapshot.Source
	// Gate withholds every response while the registry warms up.
	Gate *readiness.Gate
	// MaxGateWait is how long a stream waits at the gate before it is ended, so that its client tries another
	// replica. Zero waits for good, which suits a lone server: a client that is sent away backs off.
	MaxGateWait time.Duration
	Log         *zap.Logger
	// Identifier names this replica in responses. Envoy shows it as control_plane.identifier.
	Identifier string
	TLS        *tls.Config
	// StreamInterceptor may end a stream by cancelling its context. A cause that is a gRPC status reaches the client.
	StreamInterceptor grpc.StreamServerInterceptor
	UnaryInterceptor  grpc.UnaryServerInterceptor
	// MaxStreams limits the discovery streams that are open at once.
	MaxStreams int
	// MaxNames limits the names of one type that a stream may subscribe to.
	MaxNames int
	// MaxConnectionAge, give or take a tenth, is when a client is made to reconnect, so that clients spread over
	// replicas again after a rolling restart. Negative means never.
	MaxConnectionAge time.Duration
	// StuckAfter is how long a stream may leave a response unanswered before it is dropped.
	StuckAfter time.Duration
	// MaxHold is the longest that a resource waits for the proxy to ask for another that must come first.
	MaxHold time.Duration
	// OnAcknowledged is told how long after its cause a proxy accepted a change. It must not block.
	OnAcknowledged func(t snapshot.Type, sinceChange time.Duration)
}

// Server is an xDS management server.
type Server struct {
	opts         Options
	controlPlane []byte // encoded

	open, refused, stuck  atomic.Int64
	responses, rejections [snapshot.TypeCount]atomic.Int64
	absent                absentees

	mu      sync.Mutex
	lastID  uint64
	proxies map[proxyKey]*proxy
	// departed holds the first node ids that were served and left. Their versions are no sign of an earlier run.
	departed map[string]bool
}

// New returns a server that is ready to Serve.
func New(opts Options) *Server {
	opts.Gate = cmp.Or(opts.Gate, &readiness.Gate{})
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	opts.MaxStreams = cmp.Or(opts.MaxStreams, DefaultMaxStreams)
	opts.MaxNames = cmp.Or(opts.MaxNames, DefaultMaxNames)
	opts.MaxConnectionAge = cmp.Or(opts.MaxConnectionAge, DefaultMaxConnectionAge)
	opts.StuckAfter = cmp.Or(opts.StuckAfter, DefaultStuckAfter)
	opts.MaxHold = cmp.Or(opts.MaxHold, DefaultMaxHold)
	s := &Server{opts: opts, proxies: map[proxyKey]*proxy{}, departed: map[string]bool{}}
	s.controlPlane, _ = protobuf.Marshal(&corev3.ControlPlane{Identifier: strings.ToValidUTF8(opts.Identifier, "?")}) // only bad UTF-8 fails
	return s
}

// Serve answers on the listener until the context ends, then ends every stream, closes the listener and returns nil.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	server := grpc.NewServer(s.transportOptions()...)
	registerServices(server, s, ctx.Done())

	stopped := make(chan struct{})
	context.AfterFunc(ctx, func() {
		defer close(stopped)
		force := time.AfterFunc(stopGrace, server.Stop)
		defer force.Stop()
		server.GracefulStop()
	})
	err := server.Serve(listener)
	asked := ctx.Err() != nil
	stop()
	<-stopped
	if asked {
		return nil
	}
	return fmt.Errorf("serve xDS: %w", err)
}

func (s *Server) transportOptions() []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(codec{encoding.GetCodecV2(proto.Name)}),
		grpc.MaxRecvMsgSize(maxRequestBytes),
		grpc.MaxConcurrentStreams(maxStreamsPerConnection),
		grpc.MaxHeaderListSize(64 << 10),
		// Each connection keeps its read buffer, and nearly every request is a short acknowledgement.
		grpc.ReadBufferSize(2 << 10),
		grpc.ConnectionTimeout(10 * time.Second),
		// Fixed windows turn off bandwidth probing, which would answer every acknowledgement with a ping.
		grpc.StaticStreamWindowSize(1 << 20),
		grpc.StaticConnWindowSize(1 << 20),
		// By default gRPC hangs up on clients that ping more often than every five minutes.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		grpc.KeepaliveParams(keepalive.ServerParameters{
			Time:                  30 * time.Second,
			Timeout:               20 * time.Second,
			MaxConnectionIdle:     s.opts.StuckAfter,
			MaxConnectionAge:      max(s.opts.MaxConnectionAge, 0),
			MaxConnectionAgeGrace: stopGrace,
		}),
	}
	if s.opts.TLS != nil {
		options = append(options, grpc.Creds(serverCredentials(s.opts.TLS, s.opts.Log)))
	}
	if s.opts.StreamInterceptor != nil {
		options = append(options, grpc.StreamInterceptor(s.opts.StreamInterceptor))
	}
	if s.opts.UnaryInterceptor != nil {
		options = append(options, grpc.UnaryInterceptor(s.opts.UnaryInterceptor))
	}
	return options
}

package xds

import (
	"cmp"
	"context"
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

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// Defaults for the Options of the same names.
const (
	DefaultStuckAfter = 2 * time.Minute
	DefaultMaxHold    = 5 * time.Second
)

const (
	// A delta client that reconnects lists every name and version it holds, which can pass gRPC's 4 MiB.
	maxRequestBytes = 16 << 20
	// maxStreamsPerConnection also bounds calls that no interceptor has seen yet. Past it, Envoy connects again.
	maxStreamsPerConnection = 1024
	// closeGrace is how long the streams of a connection that has reached its age may go on.
	closeGrace = time.Second
)

// Gate says whether the source is complete enough to be served.
type Gate interface {
	Ready() bool
	// Reason says why it is not ready.
	Reason() string
	// Wait returns once it is ready, or with the context's error.
	Wait(context.Context) error
	// ReportResumedProxy tells of a proxy that has resources from another process. That may close the gate.
	ReportResumedProxy()
}

// Options configures a Server. Source and Gate are required.
type Options struct {
	Source snapshot.Source
	// Gate withholds every response while the registry warms up.
	Gate Gate
	// MaxGateWait is how long a stream waits at the gate before it is ended, so that its client tries another
	// replica. Zero waits for good, which suits a lone server: a client that is sent away backs off.
	MaxGateWait time.Duration
	Log         *zap.Logger
	// Identifier names this replica in responses. Envoy shows it as control_plane.identifier.
	Identifier string
	// Caller names who has authenticated the stream with the given context.
	Caller func(context.Context) string
	// MaxConnectionAge, give or take a tenth, is when a client is made to reconnect, so that clients spread over
	// replicas again after a rolling restart. Zero means never.
	MaxConnectionAge time.Duration
	// StuckAfter is how long a stream may leave a response unanswered before it is dropped.
	StuckAfter time.Duration
	// MaxHold is the longest that a resource waits for the proxy to ask for another that must come first.
	MaxHold time.Duration
	// OnAcknowledged is told how long after its cause a proxy accepted a change. It must not block.
	OnAcknowledged func(t snapshot.Type, sinceChange time.Duration)
	// OnUnanswered, if set, is given what proxies report.
	OnUnanswered func(UnansweredCall)
	// OnTraffic, if set, is given each report of traffic, with the context of the call that brought it.
	OnTraffic func(context.Context, TrafficReport)
	// OnStopped, if set, is given each ReportStopped and its caller's address. It should lead to Forget on every server.
	OnStopped func(ctx context.Context, proxy Stopped, address string) error
}

// Server is an xDS management server.
type Server struct {
	opts         Options
	controlPlane string // encoded

	open, refused, stuck  atomic.Int64
	responses, rejections [snapshot.TypeCount]atomic.Int64
	absent                absentees
	senders               senders

	mu      sync.Mutex
	lastID  uint64
	proxies map[proxyKey]*proxy
	// departed holds the first node ids that were served and left. Their versions are no evidence of an earlier run.
	departed map[string]bool
}

// New returns a server that serves nothing until Register is called.
func New(opts Options) *Server {
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	opts.StuckAfter = cmp.Or(opts.StuckAfter, DefaultStuckAfter)
	opts.MaxHold = cmp.Or(opts.MaxHold, DefaultMaxHold)
	controlPlane, _ := protobuf.Marshal(&corev3.ControlPlane{Identifier: strings.ToValidUTF8(opts.Identifier, "?")}) // only bad UTF-8 fails
	return &Server{opts: opts, controlPlane: string(controlPlane), proxies: map[proxyKey]*proxy{}, departed: map[string]bool{}}
}

// ServerOptions must be given to the gRPC server that the services are registered with.
func (s *Server) ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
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
			MaxConnectionAge:      s.opts.MaxConnectionAge,
			MaxConnectionAgeGrace: closeGrace,
		}),
	}
}

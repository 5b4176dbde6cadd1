package xds

import (
	"context"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	loadstatsv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/emptypb"
)

// A stream that ends does not tell whether its proxy has stopped or is cut off. This file lets the program that ran
// the proxy say so, at the same address and with the same credentials.

const (
	stoppedService, stoppedMethod = "rollcall.Supervisor", "ReportStopped"
	fullStoppedMethod             = "/" + stoppedService + "/" + stoppedMethod
)

// Stopped describes a proxy whose process has ended.
type Stopped struct {
	// Node and Cluster are those of its bootstrap.
	Node, Cluster string
	// Dialled are the clusters to which it connected in the time that it Ran. Envoy sends no report of its last calls.
	Dialled []string
	Ran     time.Duration
}

// maxDialledBytes keeps a report within the limit on a request. Each name is counted with its framing.
const maxDialledBytes, dialledFraming = 48 << 10, 32

// ReportStopped tells a server that a proxy has ended, and that it ran on the caller's host.
func ReportStopped(ctx context.Context, server grpc.ClientConnInterface, proxy Stopped) error {
	request, size := &loadstatsv3.LoadStatsRequest{Node: &corev3.Node{Id: proxy.Node, Cluster: proxy.Cluster}}, 0
	for _, name := range proxy.Dialled {
		if size += len(name) + dialledFraming; size <= maxDialledBytes {
			request.ClusterStats = append(request.ClusterStats, &endpointv3.ClusterStats{ClusterName: name, LoadReportInterval: durationpb.New(proxy.Ran)})
		}
	}
	return server.Invoke(ctx, fullStoppedMethod, request, &emptypb.Empty{})
}

func (s *Server) registerStopped(to grpc.ServiceRegistrar) {
	handler := func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		request := &loadstatsv3.LoadStatsRequest{}
		if err := decode(request); err != nil {
			return nil, err
		}
		if intercept == nil {
			return s.serveStopped(ctx, request)
		}
		return intercept(ctx, request, &grpc.UnaryServerInfo{FullMethod: fullStoppedMethod}, s.serveStopped)
	}
	to.RegisterService(&grpc.ServiceDesc{
		ServiceName: stoppedService, Methods: []grpc.MethodDesc{{MethodName: stoppedMethod, Handler: handler}},
	}, nil)
}

// serveStopped takes the host from the connection, so that no caller speaks for a proxy on another.
func (s *Server) serveStopped(ctx context.Context, request any) (any, error) {
	report := request.(*loadstatsv3.LoadStatsRequest)
	proxy := Stopped{Node: report.GetNode().GetId(), Cluster: report.GetNode().GetCluster()}
	for _, cluster := range report.ClusterStats {
		proxy.Dialled, proxy.Ran = append(proxy.Dialled, cluster.ClusterName), max(proxy.Ran, cluster.LoadReportInterval.AsDuration())
	}
	if len(proxy.Node) > maxNodeText {
		return nil, status.Errorf(codes.ResourceExhausted, "a node's id may have at most %d bytes", maxNodeText)
	}
	from, _ := peer.FromContext(ctx) // a server's context always has one
	return &emptypb.Empty{}, s.opts.OnStopped(ctx, proxy, from.Addr.String())
}

// Forget keeps a proxy that has stopped out of Absent and Holdings, even if the end of its stream is yet to be seen.
func (s *Server) Forget(node, address string) {
	origin := Origin(node, address)
	s.mu.Lock()
	for key, p := range s.proxies {
		if key.node == node && Origin(node, key.address) == origin {
			p.stopped.Store(true)
		}
	}
	s.mu.Unlock()
	s.absent.forget(origin)
}

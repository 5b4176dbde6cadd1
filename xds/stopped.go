package xds

import (
	"context"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// A stream that ends does not tell whether its proxy has stopped or is cut off. This file lets the program that ran
// the proxy say so, at the same address and with the same credentials.

const (
	stoppedService, stoppedMethod = "rollcall.Supervisor", "ReportStopped"
	fullStoppedMethod             = "/" + stoppedService + "/" + stoppedMethod
)

// ReportStopped tells a server that the process with a node id has ended, and that it ran on the caller's host.
func ReportStopped(ctx context.Context, server grpc.ClientConnInterface, node string) error {
	return server.Invoke(ctx, fullStoppedMethod, wrapperspb.String(node), &emptypb.Empty{})
}

func (s *Server) registerStopped(to grpc.ServiceRegistrar) {
	handler := func(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
		node := &wrapperspb.StringValue{}
		if err := decode(node); err != nil {
			return nil, err
		}
		if intercept == nil {
			return s.serveStopped(ctx, node)
		}
		return intercept(ctx, node, &grpc.UnaryServerInfo{FullMethod: fullStoppedMethod}, s.serveStopped)
	}
	to.RegisterService(&grpc.ServiceDesc{
		ServiceName: stoppedService, Methods: []grpc.MethodDesc{{MethodName: stoppedMethod, Handler: handler}},
	}, nil)
}

// serveStopped takes the host from the connection, so that no caller speaks for a proxy on another.
func (s *Server) serveStopped(ctx context.Context, request any) (any, error) {
	node := request.(*wrapperspb.StringValue).Value
	if len(node) > maxNodeText {
		return nil, status.Errorf(codes.ResourceExhausted, "a node's id may have at most %d bytes", maxNodeText)
	}
	from, _ := peer.FromContext(ctx) // a server's context always has one
	return &emptypb.Empty{}, s.opts.OnStopped(ctx, node, from.Addr.String())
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

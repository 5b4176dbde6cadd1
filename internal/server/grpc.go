package server

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/grpc/reflection"
)

// grpcStopGrace is how long clients get to read the end of their streams.
const grpcStopGrace = time.Second

// serveGRPC serves xDS, and any other gRPC service, on the xDS port until ctx is done.
func (n *node) serveGRPC(ctx context.Context) error {
	server, listener := n.guard.GRPCServer(n.xdsListener, n.xds.ServerOptions()...)
	n.xds.Register(ctx, server)
	reflection.Register(server)

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	defer server.Stop()
	select {
	case err := <-failed:
		return fmt.Errorf("serving xDS: %w", err)
	case <-ctx.Done():
	}
	defer time.AfterFunc(grpcStopGrace, server.Stop).Stop()
	server.GracefulStop()
	return nil
}

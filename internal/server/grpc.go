package server

import (
	"context"
	"fmt"
	"maps"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// grpcStopGrace is how long clients get to read the end of their streams.
const grpcStopGrace = time.Second

// described keeps the services that have no descriptor out of reflection's list, since tools such as grpcurl fail on one.
type described struct{ *grpc.Server }

func (d described) GetServiceInfo() map[string]grpc.ServiceInfo {
	services := d.Server.GetServiceInfo()
	maps.DeleteFunc(services, func(name string, _ grpc.ServiceInfo) bool {
		_, err := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
		return err != nil
	})
	return services
}

// serveGRPC serves xDS, and any other gRPC service, on the xDS port until ctx is done.
func (n *node) serveGRPC(ctx context.Context) error {
	server, listener := n.guard.GRPCServer(n.xdsListener, n.xds.ServerOptions()...)
	n.xds.Register(ctx, server)
	reflection.Register(described{server})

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

package scenario

import (
	"errors"
	"io"
	"net"

	"google.golang.org/grpc"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Method can be called on any backend, once or as a stream. Each message is answered with the backend's name.
const Method = "/rollcall.test.Backend/Name"

// Text is a gRPC codec for plain strings, so that no language needs generated code.
type Text struct{}

// Name is the content subtype that callers assume.
func (Text) Name() string { return "proto" }

// Marshal takes a string.
func (Text) Marshal(v any) ([]byte, error) { return []byte(v.(string)), nil }

// Unmarshal takes a *string.
func (Text) Unmarshal(data []byte, v any) error {
	*v.(*string) = string(data)
	return nil
}

// StartBackend starts a gRPC server and returns its address.
func StartBackend(t harness.T, name string) string {
	t.Helper()
	return startServer(t, func(_ any, stream grpc.ServerStream) error {
		for {
			if err := stream.RecvMsg(new(string)); errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if err := stream.SendMsg(name); err != nil {
				return err
			}
		}
	})
}

func startServer(t harness.T, handler grpc.StreamHandler) string {
	t.Helper()
	listener, err := net.Listen("tcp", harness.FreeAddr(t))
	harness.Must(t, err)
	server := grpc.NewServer(grpc.ForceServerCodec(Text{}), grpc.UnknownServiceHandler(handler))
	go server.Serve(listener) //nolint:errcheck // A backend that stops serving fails the calls to it.
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

package proxyless

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/proxyless/scenario"
)

func TestGRPCThroughEnvoy(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}})
	connect := func(service string) *grpc.ClientConn {
		conn, err := grpc.NewClient(envoy.Addr, grpc.WithAuthority(service), grpc.WithTransportCredentials(insecure.NewCredentials()),
			grpc.WithDefaultCallOptions(grpc.ForceCodec(scenario.Text{})))
		harness.Must(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	waitFor := func(conn *grpc.ClientConn, want string) {
		t.Helper()
		harness.Eventually(t, func() error {
			for range 10 {
				var got string
				if err := conn.Invoke(t.Context(), scenario.Method, "", &got); got != want {
					return fmt.Errorf("a call reached %q, want %q (%w)", got, want, err)
				}
			}
			return nil
		})
	}

	// gRPC and plain HTTP each reach their own port of one instance.
	web := harness.StartBackend(t, "web")
	_, port := harness.SplitAddr(t, scenario.StartBackend(t, "rpc"))
	server.Eureka().Register(harness.Instance{App: "both", Addr: web.Addr, Metadata: map[string]string{"gRPC_port": fmt.Sprint(port)}})
	waitFor(connect("both"), "rpc")
	if reply := envoy.Get("both", "/"); reply.Backend() != "web" {
		t.Errorf("plain HTTP got %+v", reply)
	}

	// A stream stays with its instance after that has left, while new calls move on.
	orders := connect("orders:50051")
	first := server.Eureka().Register(harness.Instance{App: "orders", Addr: scenario.StartBackend(t, "first")})
	waitFor(orders, "first")
	stream, err := orders.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, scenario.Method)
	harness.Must(t, err)
	exchange := func() {
		t.Helper()
		var got string
		harness.Must(t, stream.SendMsg(""))
		if err := stream.RecvMsg(&got); got != "first" {
			t.Fatalf("the stream got %q, %v", got, err)
		}
	}
	exchange()
	server.Eureka().Register(harness.Instance{App: "orders", Addr: scenario.StartBackend(t, "second")})
	first.Cancel()
	waitFor(orders, "second")
	exchange()
	harness.Must(t, stream.CloseSend())
	if err := stream.RecvMsg(new(string)); !errors.Is(err, io.EOF) {
		t.Errorf("the stream ended with %v, want OK", err)
	}
}

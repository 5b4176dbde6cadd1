package routing

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	grpcmetadata "google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/xds"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// grpcBackend serves the health service, and names itself in the header of each unary reply.
type grpcBackend struct {
	*health.Server
	addr string
}

func startGRPCBackend(t *testing.T, name string) grpcBackend {
	t.Helper()
	backend := grpcBackend{health.NewServer(), harness.FreeAddr(t)}
	server := grpc.NewServer(grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		if err := grpc.SetHeader(ctx, grpcmetadata.Pairs(harness.BackendHeader, name)); err != nil {
			return nil, err
		}
		return next(ctx, request)
	}))
	healthpb.RegisterHealthServer(server, backend)
	serveGRPC(t, server, backend.addr)
	return backend
}

func serveGRPC(t *testing.T, server *grpc.Server, addr string) {
	t.Helper()
	listener, err := net.Listen("tcp", addr)
	harness.Must(t, err)
	go func() { _ = server.Serve(listener) }() // ends with Stop
	t.Cleanup(server.Stop)
}

// portMetadata is what grpc-spring registers.
func (b grpcBackend) portMetadata(t *testing.T) metadata {
	_, port := harness.SplitAddr(t, b.addr)
	return metadata{"gRPC_port": strconv.Itoa(port)}
}

func dial(t *testing.T, target string, options ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(target, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	harness.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func dialThrough(t *testing.T, envoy *harness.Envoy, service string) *grpc.ClientConn {
	return dial(t, "passthrough:///"+envoy.Addr, grpc.WithAuthority(service))
}

func dialProxyless(t *testing.T, bootstrap, service string) *grpc.ClientConn {
	t.Helper()
	resolver, err := xds.NewXDSResolverWithConfigForTesting([]byte(bootstrap))
	harness.Must(t, err)
	return dial(t, "xds:///"+service, grpc.WithResolvers(resolver))
}

// callGRPC returns the name of the backend that answered.
func callGRPC(t *testing.T, conn *grpc.ClientConn) (string, error) {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	var header grpcmetadata.MD
	if _, err := healthpb.NewHealthClient(conn).Check(ctx, &healthpb.HealthCheckRequest{}, grpc.Header(&header)); err != nil {
		return "", err
	}
	return header.Get(harness.BackendHeader)[0], nil
}

func grpcAnswers(t *testing.T, conn *grpc.ClientConn, want string) error {
	got, err := callGRPC(t, conn)
	if err != nil {
		return fmt.Errorf("%s: %w", want, err)
	}
	return equal("backend", got, want)
}

func TestGRPCThroughEnvoy(t *testing.T) {
	m := startMesh(t, `
services: {tuned: {timeouts: {request: 1m}}}
gateways: {edge: {expose: [{service: both, hosts: [both], grpc: true}, {service: tuned, hosts: [tuned]}]}}
`)
	only, side := startGRPCBackend(t, "only"), startGRPCBackend(t, "side")
	sidecars := []*harness.Envoy{m.proxy(), m.proxy("--on-demand")}
	m.Eureka().Register(harness.Instance{App: "only", Addr: only.addr})
	m.register(harness.StartBackend(t, "web"), harness.Instance{App: "both", VIP: "both,tuned", Metadata: side.portMetadata(t)})

	for _, envoy := range sidecars {
		for service, want := range map[string]string{"only": "only", "BOTH:9090": "side", "tuned": "side"} {
			conn := dialThrough(t, envoy, service)
			harness.Eventually(t, func() error { return grpcAnswers(t, conn, want) })
		}
		envoy.WaitRoute("both")
		envoy.WaitRoute("tuned")
	}

	stream, err := healthpb.NewHealthClient(dialThrough(t, sidecars[0], "both")).Watch(t.Context(), &healthpb.HealthCheckRequest{})
	harness.Must(t, err)
	for _, want := range []healthpb.HealthCheckResponse_ServingStatus{healthpb.HealthCheckResponse_SERVING, healthpb.HealthCheckResponse_NOT_SERVING} {
		side.SetServingStatus("", want)
		update, err := stream.Recv()
		harness.Must(t, err)
		harness.Must(t, equal("streamed status", update.Status, want))
	}

	gateway := m.gateway()
	harness.Must(t, grpcAnswers(t, dialThrough(t, gateway, "both"), "side"))
	if backend, err := callGRPC(t, dialThrough(t, gateway, "tuned")); err == nil {
		t.Errorf("the gateway reached the gRPC port of %s unasked", backend)
	}
}

func TestProtocolToInstances(t *testing.T) {
	m := startMesh(t, "services: {old: {protocol: http1}, new: {protocol: http2}}")
	m.register(harness.NewBackend(t, "a").Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.ProtoMajor) })),
		harness.Instance{App: "all", VIP: "plain,old,new"})
	envoy := m.proxy()
	h2 := &http.Transport{Protocols: new(http.Protocols)}
	h2.Protocols.SetUnencryptedHTTP2(true)
	defer h2.CloseIdleConnections()

	for service, want := range map[string]string{"plain": "12", "old": "11", "new": "22"} {
		request := envoy.Request(service, "/")
		got := request.Send().Body
		request.Client = &http.Client{Transport: h2}
		harness.Must(t, equal(service+": versions seen from an HTTP/1 and an HTTP/2 caller", got+request.Send().Body, want))
	}
}

func TestGRPCCallsAreRetriedOnlyOnTheStatusesListed(t *testing.T) {
	m := startMesh(t, "defaults: {balancing: round-robin}\nservices: {retried: {retries: {grpc-statuses: [unavailable]}}}")
	unavailable := harness.FreeAddr(t)
	serveGRPC(t, grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
		return status.Error(codes.Unavailable, "not now")
	})), unavailable)
	for _, addr := range []string{unavailable, startGRPCBackend(t, "good").addr} {
		m.Eureka().Register(harness.Instance{App: "all", VIP: "plain,retried", Addr: addr})
	}
	envoy := m.proxy()

	for service, wantFailures := range map[string]int{"plain": 5, "retried": 0} {
		conn, failures := dialThrough(t, envoy, service), 0
		for range 10 {
			if grpcAnswers(t, conn, "good") != nil {
				failures++
			}
		}
		harness.Must(t, equal(service+": failed calls of 10", failures, wantFailures))
	}
}

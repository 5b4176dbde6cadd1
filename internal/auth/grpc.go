package auth

import (
	"context"
	"errors"
	"net"
	"net/http"
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/internal/refusal"
)

// GRPCServer returns the xDS port's server, and the listener to pass to its Serve, with TLS and the limits on
// connections and memory. Every method of every service on it needs the role that roleFor gives.
func (g *Guard) GRPCServer(listener net.Listener, options ...grpc.ServerOption) (*grpc.Server, net.Listener) {
	transport := insecure.NewCredentials()
	if config := g.xds.tlsConfig("h2"); config != nil {
		transport = credentials.NewTLS(config)
	}
	options = append(options, grpc.Creds(meteredCredentials{transport, g}), grpc.InTapHandle(claimCall),
		grpc.StreamInterceptor(g.interceptStream), grpc.UnaryInterceptor(g.interceptUnary))
	return grpc.NewServer(options...), g.limit(g.xds, listener, "")
}

func (g *Guard) interceptUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (reply any, err error) {
	err = g.serveRPC(ctx, info.FullMethod, func(ctx context.Context) error {
		reply, err = handler(ctx, request)
		return err
	})
	return reply, err
}

// interceptStream requires the role that a method needs, for as long as the stream lasts.
func (g *Guard) interceptStream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	return g.serveRPC(stream.Context(), info.FullMethod, func(ctx context.Context) error {
		if isDiscovery(info.FullMethod) || isTrafficReport(info.FullMethod) {
			return handler(server, heldStream{stream, ctx}) // the many streams, and they watch their context
		}
		// A handler that is blocked in Recv, as reflection's is, cannot see its context.
		// Returning without it ends the stream, which unblocks it.
		done := make(chan error, 1)
		go func() { done <- handler(server, heldStream{stream, ctx}) }()
		select {
		case err := <-done:
			return err
		case <-ctx.Done():
			if stream.Context().Err() != nil {
				return <-done
			}
			return context.Cause(ctx)
		}
	})
}

type heldStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s heldStream) Context() context.Context { return s.ctx }

const healthService = "/grpc.health."

// roleFor asks Operate for CSDS, which shows what every proxy holds, and for any method that it does not know.
func roleFor(method string) Role {
	if isDiscovery(method) || isTrafficReport(method) || strings.HasPrefix(method, "/grpc.reflection.") || strings.HasPrefix(method, healthService) ||
		strings.HasPrefix(method, "/envoy.service.accesslog.") || strings.HasPrefix(method, "/rollcall.Supervisor/") {
		return Read
	}
	return Operate
}

func isDiscovery(method string) bool {
	return strings.HasPrefix(method, "/envoy.service.") && strings.Contains(method, "DiscoveryService/") &&
		!strings.HasPrefix(method, "/envoy.service.status.")
}

func (g *Guard) serveRPC(ctx context.Context, method string, serve func(context.Context) error) error {
	if method == grpc_health_v1.Health_Check_FullMethodName {
		return serve(ctx) // probes carry no credentials
	}
	c := &Caller{guard: g, port: g.xds, agent: firstValue(ctx, "user-agent")}
	remote, _ := peer.FromContext(ctx) // a server's context always has one
	c.conn = connAt(remote.LocalAddr)
	c.addr = c.conn.input.From
	if info, ok := remote.AuthInfo.(credentials.TLSInfo); ok {
		c.chains = info.State.VerifiedChains
	}
	err := c.serveHeld(ctx, roleFor(method), serve)
	refused, ok := errors.AsType[*refusal.Error](err)
	if !ok {
		return err
	}
	if len(c.chains) > 0 && refused.Status == http.StatusUnauthorized {
		// A proxy retries on the same connection, and only a new handshake can bring its new certificate.
		time.AfterFunc(lingerTime, func() { c.conn.Close() })
	}
	return status.Error(grpcCodes[refused.Status], refused.Message)
}

func (c *Caller) serveHeld(ctx context.Context, role Role, serve func(context.Context) error) error {
	if err := c.authenticate(ctx, c.guard.policy.Load(), firstValue(ctx, "authorization")); err != nil {
		return err
	}
	ctx, release, err := c.hold(context.WithValue(ctx, callerKey{}, c), role)
	if err != nil {
		return err
	}
	defer release()
	err = serve(ctx)
	if revoked, ok := errors.AsType[*refusal.Error](context.Cause(ctx)); ok {
		return revoked
	}
	return err
}

var grpcCodes = map[int]codes.Code{
	http.StatusUnauthorized:       codes.Unauthenticated,
	http.StatusForbidden:          codes.PermissionDenied,
	http.StatusTooManyRequests:    codes.ResourceExhausted,
	http.StatusServiceUnavailable: codes.ResourceExhausted,
}

func firstValue(ctx context.Context, key string) string {
	if values := metadata.ValueFromIncomingContext(ctx, key); len(values) > 0 {
		return values[0]
	}
	return ""
}

//go:build interop && linux

package main

import (
	"context"
	"fmt"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/xds"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// firstCalls times calls that must wait for their service to be looked up.
func (b *bench) firstCalls() []figure {
	s := b.fill(b.startRollcall(), b.usualShape())
	defer s.Kill()
	services := 0
	timeFirst := func(addr string, call func(service string)) func() float64 {
		once := func() float64 {
			services++
			name := fmt.Sprint("called-", services)
			harness.Must(b, s.rollcall.Eureka().Post(harness.Instance{App: name, Addr: addr}).OK())
			b.settle(s)
			return timed(func() { call(name) })
		}
		once() // the caller's own start is not the lookup
		return once
	}

	envoy := harness.StartEnvoy(b, harness.EnvoyOptions{XDS: []string{s.xdsAddr}, Metadata: harness.Object{"rollcall.services": "on-demand"}})
	defer envoy.Kill()
	onDemand := b.repeat(timeFirst(harness.StartBackend(b, "backend").Addr, func(service string) {
		harness.Must(b, envoy.Get(service, "/").OK())
	}))

	resolver, err := xds.NewXDSResolverWithConfigForTesting([]byte(harness.Succeed(b, "bootstrap", "--role", "proxyless", "--xds-addr", s.xdsAddr)))
	harness.Must(b, err)
	proxyless := b.repeat(timeFirst(b.startGRPCBackend(), func(service string) {
		conn, err := grpc.NewClient("xds:///"+service, grpc.WithResolvers(resolver), grpc.WithTransportCredentials(insecure.NewCredentials()))
		harness.Must(b, err)
		b.Cleanup(func() { conn.Close() })
		ctx, cancel := context.WithTimeout(context.Background(), harness.Patience)
		defer cancel()
		_, err = grpc_health_v1.NewHealthClient(conn).Check(ctx, &grpc_health_v1.HealthCheckRequest{})
		harness.Must(b, err)
	}))
	return []figure{
		{"10,000 instances: first call to a service through an on-demand Envoy", notAtAll, onDemand},
		{"10,000 instances: first call to a service from proxyless gRPC", notAtAll, proxyless},
	}
}

func (b *bench) startGRPCBackend() (addr string) {
	listener, err := net.Listen("tcp", harness.FreeAddr(b))
	harness.Must(b, err)
	backend := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(backend, health.NewServer())
	go func() { _ = backend.Serve(listener) }() // ends with Stop
	b.Cleanup(backend.Stop)
	return listener.Addr().String()
}

package xds_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	discoveryv3 "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	healthv1 "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/internal/quota"
	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/xds"
)

func TestAProxyFromAnEarlierRunGetsNothingUntilTheRegistryIsWarm(t *testing.T) {
	gate := &readiness.Gate{}
	inBothVariants(t, xds.Options{Gate: gate}, func(t *testing.T, r *rig) {
		*gate = readiness.Gate{WarmUp: time.Minute, Loopback: true}
		source := gate.AddSource("loading")
		source.Unconfirmed(readiness.Doubt{Reason: "empty"})
		resume := message{holds: map[string]string{"a": "0"}}

		fresh := r.connect(aggregated)
		fresh.want(cds)
		fresh.accept("CDS")
		fresh.close()
		synctest.Wait()
		returning := r.connect(aggregated)
		returning.send(cds, resume)
		returning.accept("CDS")
		time.Sleep(xds.DefaultMaxHold)
		if r.variant == xds.Delta {
			returning.accept("CDS -a")
		}

		old := r.connect(aggregated)
		old.node.Id = "old"
		old.send(cds, resume)
		old.expect()
		r.set(cluster("a", "1"))
		time.Sleep(2 * xds.DefaultStuckAfter)
		old.expect()
		returning.expect()
		source.Synced()
		old.expect("CDS a@1")
		returning.expect("CDS a@1")
	})
}

func TestAReplicaThatStaysUnreadySendsProxiesOn(t *testing.T) {
	gate := &readiness.Gate{}
	inBothVariants(t, xds.Options{Gate: gate, MaxGateWait: time.Second}, func(t *testing.T, r *rig) {
		*gate = readiness.Gate{} // its channels belong to one bubble
		release := gate.Hold("syncing")
		early, late := r.connect(aggregated), r.connect(aggregated)
		early.want(cds)
		time.Sleep(time.Second / 2)
		late.want(cds)
		time.Sleep(time.Second / 2)
		early.expectEnd(codes.Unavailable, "syncing")
		release()
		late.expect("CDS")
	})
}

func TestHealthFollowsTheGate(t *testing.T) {
	gate := &readiness.Gate{}
	withServer(t, xds.Delta, xds.Options{Gate: gate}, func(t *testing.T, r *rig) {
		release := gate.Hold("warming")
		client := healthv1.NewHealthClient(r.conn)
		watch, err := client.Watch(t.Context(), &healthv1.HealthCheckRequest{})
		must(t, err)
		expect := func(want string, got *healthv1.HealthCheckResponse, err error) {
			t.Helper()
			if got.GetStatus().String() != want {
				t.Fatalf("got %v, %v; want %s", got, err, want)
			}
		}
		for _, step := range []struct {
			want string
			then func()
		}{{"NOT_SERVING", release}, {"SERVING", r.stop}} {
			got, err := watch.Recv()
			expect(step.want, got, err)
			got, err = client.Check(t.Context(), &healthv1.HealthCheckRequest{})
			expect(step.want, got, err)
			step.then()
		}
		got, err := watch.Recv()
		expect("NOT_SERVING", got, err)
	})
}

func TestAProxyIsKnownByItsCaller(t *testing.T) {
	callers := make(chan string, 2)
	callers <- "web"
	callers <- "cart"
	withServer(t, xds.Delta, xds.Options{Caller: func(context.Context) string { return <-callers }}, func(t *testing.T, r *rig) {
		for range 2 {
			c := r.connect(eds)
			c.want(eds, "a")
			c.settle()
		}
		if got := r.Proxies(); len(got) != 2 || got[0].Caller != "web" || got[1].Caller != "cart" {
			t.Errorf("got %+v, want a proxy for each caller, though they share a connection and a node", got)
		}
	})
}

func TestAStreamThatStopsReadingDelaysNoOtherAndIsDropped(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		r.set(padded(cluster("a", "1"), 1<<20), padded(resource(eds, "a", "0"), 1<<20))
		moreThanCores := runtime.GOMAXPROCS(0) + 2
		for range moreThanCores {
			stuck := dial(t, r.conn, r.variant, aggregated)
			stuck.want(cds)
			stuck.want(eds, "a")
		}
		silent, healthy := r.connect(aggregated), r.connect(aggregated)
		healthy.want(eds, "a")
		healthy.accept("EDS a@0")
		for _, version := range []string{"1", "2", "3"} {
			r.set(resource(eds, "a", version))
			healthy.accept("EDS a@" + version)
		}

		time.Sleep(xds.DefaultStuckAfter * 3 / 2)
		silent.expectEnd(codes.DeadlineExceeded, "no discovery request")
		healthy.expect()
		if stats := r.Stats(); stats.Stuck != int64(moreThanCores)+1 || stats.Streams != 1 || r.openScopes() != 1 {
			t.Errorf("got %+v and %d scopes, want only the healthy stream left", stats, r.openScopes())
		}
	})
}

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

// withQuota gives each stream a claim on a pool, as the server's guard does.
func withQuota(pool *quota.Pool) grpc.ServerOption {
	return grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		claim := (&quota.Connection{Pool: pool}).Claim()
		defer claim.Release()
		return handler(service, streamWithContext{stream, quota.With(stream.Context(), claim)})
	})
}

func TestRefusals(t *testing.T) {
	const full = "limit of 1 MiB for tests"
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		for _, test := range []struct {
			code codes.Code
			text string
			do   func(*client)
		}{
			{codes.InvalidArgument, "must carry a node", func(c *client) { c.node = nil; c.want(eds, "a") }},
			{codes.InvalidArgument, "no such role", func(c *client) { c.node.Cluster = "misconfigured"; c.want(eds, "a") }},
			{codes.InvalidArgument, "EDS does not serve", func(c *client) { c.want(cds) }},
			{codes.ResourceExhausted, "at most 4096 bytes", func(c *client) { c.node.Id = strings.Repeat("a", 4097); c.want(eds, "a") }},
			{codes.ResourceExhausted, "shorten its metadata", func(c *client) { c.node.ClientFeatures = make([]string, 40_000); c.want(eds, "a") }},
			{codes.ResourceExhausted, full, func(c *client) { c.want(eds, make([]string, 20_000)...) }},
			{codes.ResourceExhausted, full, func(c *client) { c.want(eds, "a"); c.want(eds, numbered("a", 2000)...) }},
			{codes.ResourceExhausted, "limit of 1024 bytes", func(c *client) { c.want(eds, strings.Repeat("a", 1025)) }},
			{codes.ResourceExhausted, "larger than max", func(c *client) { c.want(eds, strings.Repeat("a", 17<<20)) }},
			// Names that come and go while the client holds up the response that would clear them.
			{codes.ResourceExhausted, full, func(c *client) {
				for i := range 20 {
					c.want(eds, append(numbered(fmt.Sprint(i, "-"), 100), "a")...)
					synctest.Wait()
				}
			}},
		} {
			c := r.connect(eds)
			test.do(c)
			c.expectEnd(test.code, test.text)
		}

		// With answers, the same names leave nothing behind.
		c := r.connect(eds)
		for i := range 20 {
			c.want(eds, append(numbered(fmt.Sprint(i, "-"), 100), "a")...)
			c.settle()
		}
		c.expect()
	}, withQuota(quota.Bytes("tests", 1<<20)))
}

func TestAProxyWithMoreClustersThanAnyRegistryAllowsIsRidOfThem(t *testing.T) {
	withServer(t, xds.Delta, xds.Options{}, func(t *testing.T, r *rig) {
		names, holds := numbered("gone", 52_000), map[string]string{}
		for _, name := range names {
			holds[name] = "0123456789abcdef"
		}
		c := r.connect(aggregated)
		c.send(cds, message{holds: holds})
		c.send(eds, message{names: names, holds: holds})
		c.settle()
		time.Sleep(xds.DefaultMaxHold)
		if got := c.drain(); len(got) != 1 || got[0].typ != cds || len(got[0].items) != len(names) || got[0].items[0] != "-gone0" {
			t.Errorf("got %.100s, want the removal of every cluster", fmt.Sprint(got))
		}
	}, withQuota(quota.Bytes("tests", 256<<20)))
}

func TestAReconnectLargerThanGRPCsDefaultLimitIsAccepted(t *testing.T) {
	withServer(t, xds.Delta, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.connect(eds)
		c.send(eds, message{names: []string{"a"}, holds: map[string]string{"a": strings.Repeat("v", 5<<20)}})
		c.expect("EDS a@empty")
	})
}

func TestOtherTypesDoNotEndAnAggregatedStream(t *testing.T) {
	withServer(t, xds.Delta, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		must(t, c.stream.SendMsg(&discoveryv3.DeltaDiscoveryRequest{TypeUrl: "type.googleapis.com/envoy.service.runtime.v3.Runtime"}))
		c.expect()
		must(t, c.stream.SendMsg(&discoveryv3.DeltaDiscoveryRequest{}))
		c.expectEnd(codes.InvalidArgument, "type_url")
	})
}

type streamWithContext struct {
	grpc.ServerStream
	ctx context.Context
}

func (s streamWithContext) Context() context.Context { return s.ctx }

func TestAnInterceptorCanEndAnIdleStream(t *testing.T) {
	intercept := func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
		ctx, cancel := context.WithTimeoutCause(stream.Context(), time.Second, status.Error(codes.Unauthenticated, "revoked"))
		defer cancel()
		return handler(service, streamWithContext{stream, ctx})
	}
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		time.Sleep(time.Second)
		c.expectEnd(codes.Unauthenticated, "revoked")
	}, grpc.StreamInterceptor(intercept))
}

func TestStoppingEndsStreamsAtOnce(t *testing.T) {
	inBothVariants(t, xds.Options{}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		r.stop()
		c.expectEnd(codes.Unavailable, "shutting down")
	})
}

func TestOldConnectionsAreClosed(t *testing.T) {
	withServer(t, xds.Delta, xds.Options{MaxConnectionAge: 10 * time.Minute}, func(t *testing.T, r *rig) {
		c := r.sidecar()
		time.Sleep(9*time.Minute - time.Second)
		c.expect()
		time.Sleep(2*time.Minute + 10*time.Second)
		c.expectEnd(codes.Unavailable, "max_age")
	})
}

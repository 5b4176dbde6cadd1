package rollouts_test

import (
	"context"
	"fmt"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/xds"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/operate"
	"github.com/rollcall-mesh/rollcall/e2e/proxyless/scenario"
)

func TestProxylessGRPCFollowsTheSharesAndItsCallsCount(t *testing.T) {
	t.Parallel()
	server := harness.NewServer(t).WriteConfig(config).Start()
	register(server, "quiet", "1", scenario.StartBackend(t, "1"))
	register(server, "quiet", "2", scenario.StartBackend(t, "2"))
	resolver, err := xds.NewXDSResolverWithConfigForTesting([]byte(harness.Succeed(t, "bootstrap", "--role", "proxyless", "--xds-addr", server.XDSAddr)))
	harness.Must(t, err)
	conn, err := grpc.NewClient("xds:///quiet", grpc.WithResolvers(resolver), grpc.WithTransportCredentials(insecure.NewCredentials()))
	harness.Must(t, err)
	defer conn.Close()
	callsToNew := func(calls int) (n int) {
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		defer cancel()
		for range calls {
			var build string
			if harness.Must(t, conn.Invoke(ctx, scenario.Method, "", &build, grpc.ForceCodec(scenario.Text{}))); build == "2" {
				n++
			}
		}
		return n
	}
	callsToNew(200) // gRPC uses whichever instance it connects to first
	// gRPC draws at random, and these bounds are five standard deviations from 100.
	if n := callsToNew(2000); n < 50 || n > 150 {
		t.Errorf("the new build got %d of 2000 calls, want 5%%", n)
	}
	harness.Eventually(t, func() error {
		callsToNew(50)
		return harness.Contains(server.Get("/api/v1/rollout?service=quiet").Body, "No worse so far")
	})
	harness.Expect(t, operate.CLI(t, server, "rollout", "abort", "quiet"), 0)
	harness.Eventually(t, func() error {
		if n := callsToNew(300); n > 0 {
			return fmt.Errorf("the aborted build still got %d calls", n)
		}
		return nil
	})
}

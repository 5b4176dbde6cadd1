package traffic

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/xds"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
)

const policy = `
services:
  timed: {timeouts: {request: 100ms}}
  cache: {protocol: tcp, local-port: %d}
  canary:
    subsets: {old: {version: v1}, new: {version: v2}}
    routes: [{path-prefix: /new, to: new}, {to: old}]
gateways:
  edge: {expose: [{service: public}]}
`

func hijack(reply string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, reply) // the proxy's verdict is the test
			conn.Close()
		}
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// grpcStatus answers each call with an empty message, and the status in its method's name.
func grpcStatus(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/grpc")
	_, _ = w.Write(make([]byte, 5))
	w.Header().Set(http.TrailerPrefix+"Grpc-Status", strings.TrimPrefix(r.URL.Path, "/test/"))
}

func invoke(t *testing.T, conn *grpc.ClientConn, want codes.Code) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	if err := conn.Invoke(ctx, fmt.Sprintf("/test/%d", want), &emptypb.Empty{}, &emptypb.Empty{}, grpc.WaitForReady(true)); status.Code(err) != want {
		t.Fatalf("the call ended with %v, want %v", err, want)
	}
}

func dial(t *testing.T, target string, options ...grpc.DialOption) *grpc.ClientConn {
	conn, err := grpc.NewClient(target, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	harness.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestWhatProxiesReport(t *testing.T) {
	t.Parallel()
	cachePort := harness.FreeAddr(t)
	_, port := harness.SplitAddr(t, cachePort)
	server := harness.NewServer(t).WriteConfig(fmt.Sprintf(policy, port)).Start()
	servers := []string{server.XDSAddr}
	for service, handler := range map[string]http.HandlerFunc{
		"broken": fail, "dead": nil, "garbled": hijack("no status line\r\n\r\n"), "cut": hijack(""), "timed": hang, "hung": hang,
		"orders.eu": succeed, "public": succeed, "cache": succeed, "canary": succeed, "rpc": grpcStatus, "direct": grpcStatus,
	} {
		serve(t, server, service, "a", "v1", handler)
	}
	serve(t, server, "canary", "b", "v2", fail)
	server.Eureka().Register(harness.Instance{App: "down", Addr: harness.FreeAddr(t), Status: "DOWN"})
	sidecar := startProxy(t, "checkout", servers, harness.ReportingOften)

	failsWith := func(service string, cause traffic.Cause) func(*testing.T) {
		return func(t *testing.T) {
			sidecar.Request(service, "/").Repeat(3)
			row := awaitRow(t, server, "by=caller&service="+service, func(r traffic.Row) bool {
				return r.Calls() == 3 && (r.FailedAttempts[cause] >= 3 || cause == traffic.NoEndpoint)
			})
			if row.Caller != "checkout" || row.Trouble != "3 of 3 calls failed: "+cause.String() {
				t.Errorf("the row is %+v", row)
			}
		}
	}
	together(t, map[string]func(*testing.T){
		"5xx":            failsWith("broken", traffic.Application),
		"refused":        failsWith("dead", traffic.Refused),
		"protocol error": failsWith("garbled", traffic.ProtocolError),
		"reset":          failsWith("cut", traffic.Reset),
		"timeout":        failsWith("timed", traffic.TimedOut),
		"no endpoint":    failsWith("down", traffic.NoEndpoint),
		"a call in progress, whose caller then gives up": func(t *testing.T) {
			ctx, giveUp := context.WithCancel(t.Context())
			defer giveUp()
			request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+sidecar.Addr, nil)
			harness.Must(t, err)
			request.Host = "hung"
			go func() {
				if reply, err := http.DefaultClient.Do(request); err == nil {
					reply.Body.Close()
				}
			}()
			awaitRow(t, server, "by=instance&service=hung", func(r traffic.Row) bool { return r.InProgress > 0 && r.Calls() == 0 })
			giveUp()
			awaitRow(t, server, "service=hung", func(r traffic.Row) bool { return r.Failed[traffic.TimedOut] == 1 })
		},
		"a canary fails every call": func(t *testing.T) {
			harness.Must(t, sidecar.Request("canary", "/").Repeat(100).OK())
			sidecar.Request("canary", "/new").Repeat(5)
			awaitRow(t, server, "by=version&service=canary", func(r traffic.Row) bool { return r.Version == "v1" && r.Latency.Total() == 100 && r.P99 > 0 })
			const reason = "version v2: 5 of 5 attempts failed: the application's own 5xx"
			harness.Eventually(t, func() error {
				return harness.Contains(server.Get("/api/v1/services?search=canary").Body, "degraded", "version v2")
			})
			harness.Expect(t, cli(t, server, "services", "--search", "canary"), 0, reason)
			harness.Expect(t, cli(t, server, "explain", "canary-b"), 0, "In the last minute, 5 of 5 attempts failed")
			harness.Expect(t, cli(t, server, "traffic", "canary", "--by", "instance"), 0, "canary-b", "100%", "failing: 5 of 5")
		},
		"gRPC through a sidecar": func(t *testing.T) {
			conn := dial(t, sidecar.Addr, grpc.WithAuthority("rpc"))
			for _, code := range []codes.Code{codes.OK, codes.NotFound, codes.Internal} {
				invoke(t, conn, code)
			}
			awaitRow(t, server, "service=rpc", func(r traffic.Row) bool {
				return r.Succeeded == 2 && r.Failed.Total() == 1 && r.FailedAttempts[traffic.Application] == 1
			})
		},
		"proxyless gRPC": func(t *testing.T) {
			resolver, err := xds.NewXDSResolverWithConfigForTesting([]byte(harness.Succeed(t, "bootstrap", "--role", "proxyless", "--name", "billing", "--xds-addr", server.XDSAddr)))
			harness.Must(t, err)
			conn := dial(t, "xds:///direct", grpc.WithResolvers(resolver))
			for _, code := range []codes.Code{codes.OK, codes.OK, codes.Internal} {
				invoke(t, conn, code)
			}
			awaitRow(t, server, "by=caller&service=direct", func(r traffic.Row) bool {
				return r.Caller == "billing" && r.Succeeded == 2 && r.Failed[traffic.Unknown] == 1
			})
		},
		"TCP": func(t *testing.T) {
			harness.Must(t, harness.Get("http://"+cachePort).OK())
			awaitRow(t, server, "service=cache", func(r traffic.Row) bool { return r.Succeeded == 1 })
		},
		"a gateway": func(t *testing.T) {
			gateway := startProxy(t, "edge", servers, harness.ReportingOften, "--role", "gateway")
			harness.Must(t, gateway.Request("example.test", "/public/").Repeat(4).OK())
			awaitRow(t, server, "by=caller&service=public", func(r traffic.Row) bool { return r.Caller == "edge" && r.Succeeded == 4 })
		},
		"an older bootstrap": func(t *testing.T) {
			harness.Must(t, startProxy(t, "legacy", servers, harness.WithoutReports).Get("orders.eu", "/").OK())
			harness.Must(t, sidecar.Get("orders.eu", "/").OK())
			awaitRow(t, server, "service=orders.eu", func(r traffic.Row) bool { return r.Succeeded == 1 })
			harness.Expect(t, cli(t, server, "traffic", "orders.eu"), 0, "checkout", "Not reporting: 1 of")
			harness.Expect(t, cli(t, server, "proxies", "--search", "legacy"), 0, "not reporting")
		},
		"bad arguments": func(t *testing.T) {
			harness.Expect(t, cli(t, server, "traffic", "ordres"), 3, `no service is named "ordres"`)
			harness.Expect(t, cli(t, server, "traffic", "--by", "instance"), 2, "needs a service")
		},
	})

	scrape := server.Get("/metrics/traffic").Body
	harness.Must(t, harness.Contains(scrape,
		`rollcall_traffic_calls_total{caller="checkout",outcome="application",service="canary",version="v2"} 5`,
		`rollcall_traffic_latency_seconds_count{service="canary",version="v1"} 100`))
	for _, file := range []string{"deploy/monitoring/alerts.yaml", "deploy/monitoring/grafana.json", "docs/traffic.md"} {
		named := regexp.MustCompile(`rollcall_traffic_\w+`).FindAllString(harness.ReadFile(t, harness.Root(t, file)), -1)
		for _, name := range named {
			// The test of suspects scrapes theirs.
			if name != "rollcall_traffic_suspects" && !strings.Contains(scrape, "\n"+name) {
				t.Errorf("%s names %s, which is not served", file, name)
			}
		}
		if len(named) == 0 {
			t.Errorf("%s names no metric of traffic", file)
		}
	}
}

func TestReportsAreTiedToTheirCredential(t *testing.T) {
	t.Parallel()
	token, entry := harness.NewCredential(t, "cart", "--role", "read,register", "--names", "cart")
	server := harness.NewServer(t).WriteConfig(harness.CredentialsHeader + entry + "  anonymous: {roles: [register], names: [orders]}\n").Start()
	serve(t, server, "orders", "a", "v1", succeed)

	ctx := metadata.AppendToOutgoingContext(t.Context(), "rollcall-cluster", "cart")
	err := dial(t, server.XDSAddr).Invoke(ctx, "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export", &emptypb.Empty{}, &emptypb.Empty{})
	if status.Code(err) != codes.Unauthenticated {
		t.Errorf("a report with no credential got %v", err)
	}
	harness.Must(t, server.Get("/metrics/traffic").HasStatus(http.StatusUnauthorized))

	printed := harness.Succeed(t, "bootstrap", "--name", "payments", "--token-env", "TOKEN")
	sidecar := harness.StartEnvoy(t, harness.EnvoyOptions{
		Bootstrap: strings.ReplaceAll(printed, "%ENVIRONMENT(TOKEN)%", token), XDS: []string{server.XDSAddr}, Edit: harness.ReportingOften,
	})
	sidecar.WaitRoute("orders")
	harness.Eventually(t, func() error {
		reply := harness.Get(harness.WithUser(server.URL, "cart", token) + "/api/v1/traffic/callers?service=orders")
		return harness.Contains(reply.Body, `"callers":[{"name":"cart","credential":"cart"`)
	})
}

func TestWatchGoesOnThroughARestart(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	watch := harness.Start(t, harness.Command{Name: "watch", Path: harness.Binary(t), Args: []string{"traffic", "--watch", "--server", server.URL}})
	watch.WaitLog("No such call")
	server.Kill()
	watch.WaitLog("Trying again")
	server.Start()
	harness.Within(t, harness.Patience+2*time.Second, func() error {
		_, since, _ := strings.Cut(watch.Log(), "Trying again")
		return harness.Contains(since, "No such call")
	})
	if code := watch.Stop(); code != 0 {
		t.Errorf("it exited with %d", code)
	}
}

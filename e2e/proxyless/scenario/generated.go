package scenario

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	statusv3 "github.com/envoyproxy/go-control-plane/envoy/service/status/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/seed"
)

// choices holds, for each part of a service's policy, valid values that lean toward the edges of what is allowed.
var choices = [][]string{
	{
		"balancing: round-robin", "balancing: least-request", "balancing: random", "slow-start: 1ms",
		"balancing: least-request, slow-start: 8760h", "balancing: hash, hash: {header: X-User}",
		"balancing: hash, hash: {header: trace-bin}", "balancing: hash, hash: {cookie: session}",
	},
	{"sticky: {cookie: instance}", "sticky: {header: X-Instance}"},
	{"hint-header: X-SC-LB-Hint"},
	{"protocol: http1", "protocol: http2", "protocol: same-as-caller"},
	{"zones: {mode: only}", "zones: {mode: ignore}", "zones: {spill-below: 0}", "zones: {spill-below: 100}"},
	{
		"timeouts: {request: 1ms, per-try: 1ms, connect: 1ms}", "timeouts: {request: 8760h, idle: 0s, idle-connection: 0s}",
		"timeouts: {request: 0s, connect: 8760h}",
	},
	{
		"retries: {count: 0, grpc-statuses: [unavailable]}", "retries: {count: 1, grpc-statuses: [cancelled, internal], backoff: 1ms}",
		"retries: {count: 20, grpc-statuses: [deadline-exceeded, resource-exhausted], backoff: 8760h}",
		"retries: {statuses: [400, 599], no-response: true, methods: [POST]}",
	},
	{"limits: {requests: 1, connections: 1, pending: 1, connections-per-instance: 1}", "limits: {requests: 1000000000}"},
	{
		"outliers: {connect-failures: 0, server-errors: 0}", "outliers: {server-errors: 1, max-percent: 0, eject-for: 1ms}",
		"outliers: {connect-failures: 1000000000, server-errors: 1000000000, max-percent: 100, eject-for: 8760h}",
	},
	{"health-check: {path: /health, interval: 1s}", "health-check: {enabled: false}"},
	{"tls: {ca-file: /ca.pem, server-name: example.test}", "tls: {cert-file: /cert.pem, key-file: /key.pem}"},
	{
		"routes: [{to: one}]", "routes: [{to: none}]", "routes: [{split: {one: 0, two: 1}}]",
		"routes: [{split: {one: 1000000, two: 1000000, none: 1}}]",
		"routes: [{headers: {X-A: 'é \"x\"', x-b-bin: y}, path-prefix: /a.B/, to: two}]",
		"routes: [{path-prefix: /a/b/c, to: one}, {headers: {Content-Type: x}, split: {one: 1, two: 2}}, {path-prefix: /, to: two}]",
	},
}

func generatePolicy(random *rand.Rand, services int, sentinel string) string {
	var text strings.Builder
	fmt.Fprintf(&text, "services:\n  sentinel: {endpoints: [{address: %q}]}\n", sentinel)
	for i := range services {
		parts := []string{"subsets: {one: {version: '1'}, two: {version: '2'}, none: {version: '9'}}"}
		for _, values := range choices {
			if random.IntN(3) > 0 {
				parts = append(parts, values[random.IntN(len(values))])
			}
		}
		fmt.Fprintf(&text, "  s%d: {%s}\n", i, strings.Join(parts, ", "))
	}
	return text.String()
}

// RunGeneratedPolicies checks that a caller accepts every update for rounds of random policies over awkward instances.
func RunGeneratedPolicies(t *testing.T, start StartCaller, services, rounds int) {
	random := seed.Rand(0)
	m := startMesh(t, "self-preservation: true", start)
	addrs := []string{StartBackend(t, "a"), StartBackend(t, "b"), StartBackend(t, "c")}
	pick := func(values ...string) string { return values[random.IntN(len(values))] }
	for i := range services {
		for j := range random.IntN(6) {
			_, port := harness.SplitAddr(t, pick(addrs...))
			m.register(t, harness.Instance{App: fmt.Sprint("s", i), ID: fmt.Sprint(j), Addr: pick(addrs...), Metadata: map[string]string{
				"version": pick("1", "2", ""), "zone": pick("near", "NEAR", "far", ""),
				"weight": pick("", "0", "1", "7", "-1", "2147483647", "junk"), "gRPC_port": pick("", "0", "junk", fmt.Sprint(port)),
			}})
		}
	}
	conn, err := grpc.NewClient(m.XDSAddr, grpc.WithTransportCredentials(insecure.NewCredentials()))
	harness.Must(t, err)
	defer conn.Close()
	csds := statusv3.NewClientStatusDiscoveryServiceClient(conn)

	for round := range rounds {
		// The sentinel's calls show when the round's policy is in force.
		name := fmt.Sprint("round-", round)
		config := generatePolicy(random, services, StartBackend(t, name))
		harness.Succeed(t, "check", harness.WriteFile(t, "policy.yaml", config))
		m.WriteConfig("self-preservation: true\n" + config)
		waitFor(t, m.request("sentinel", ""), name)
		for i := range services {
			m.request(fmt.Sprint("s", i), "").Send() // It subscribes the caller. Many of these policies let no call through.
		}
		harness.Eventually(t, func() error {
			if err := m.noRejections(); err != nil {
				t.Fatalf("%v\n%s", err, config)
			}
			reply, err := csds.FetchClientStatus(t.Context(), &statusv3.ClientStatusRequest{ExcludeResourceContents: true})
			harness.Must(t, err)
			return allAccepted(reply, services+1)
		})
	}
}

// allAccepted wants every resource acknowledged, and each service followed all the way to its endpoints.
func allAccepted(reply *statusv3.ClientStatusResponse, services int) error {
	counts := map[string]int{}
	for _, client := range reply.Config {
		for _, resource := range client.GenericXdsConfigs {
			// gRPC goes on asking for a cluster that is gone while a call uses it.
			if status := resource.ConfigStatus; status != statusv3.ConfigStatus_SYNCED && status != statusv3.ConfigStatus_NOT_SENT {
				return fmt.Errorf("not accepted: %v", resource)
			}
			counts[resource.TypeUrl[strings.LastIndex(resource.TypeUrl, ".")+1:]]++
		}
	}
	if counts["RouteConfiguration"] != services || counts["Cluster"] < services || counts["ClusterLoadAssignment"] != counts["Cluster"] {
		return fmt.Errorf("for %d services the caller holds %v", services, counts)
	}
	return nil
}

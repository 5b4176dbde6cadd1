package routing

import (
	"flag"
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/seed"
)

var policyCount = flag.Int("policies", 20, "how many generated policies to try")

func TestNoValidPolicyIsRejected(t *testing.T) {
	m := startMesh(t, "{}")
	ca := harness.NewAuthority(t, "ca")
	caFile := harness.WriteFile(t, "ca.pem", ca.Cert)
	cert, key := pemFiles(t, ca.Issue("proxy"))
	a, b := startGRPCBackend(t, "a"), startGRPCBackend(t, "b")
	services := []string{"orders", "Billing.v1", "a_b"}
	subsets := []string{"a", "A", "b.c"}
	tokens := []string{"", "X-User", "x-bin", "grpc-timeout", "_.-", "Host", ":path"}
	texts := map[string][]string{
		"services": services, "service": services, "collector": services, "app": append(services, "*"),
		"subsets": subsets, "split": subsets, "to": append(subsets, "", "", ""),
		"balancing": {"hash", "hash", "round-robin", "least-request", "random"},
		"header":    tokens, "cookie": tokens, "headers": tokens, "hint-header": tokens,
		"path-prefix": {"", "/", "/a", "/a/b/", "/a%2F;=", "a"},
		"subset":      subsets, "rewrite-prefix": {"", "/", "/b/", "/b", "/%41/", "/actuator/"},
		"origins": {"*", "https://a.test", "http://A.test:80", "a.test", ""}, "jwks-service": services,
		"jwks-file": {harness.WriteFile(t, "keys.json", jwks)},
		"sidecars":  {"sidecar", "other"}, "gateways": {"edge"},
		"hosts":  {"*", "a.test", "A.test", "*.test", "*.a.test", "a.*", "a.test:80", "a.test."},
		"prefix": {"", "/", "/a", "/a/", "/a/b", "/a.b/", "//", "/%41"},
		// Envoy opens these, so they must be the test's own.
		"Endpoint.address": {a.addr, b.addr}, "AccessLog.path": {"", filepath.Join(t.TempDir(), "access.log")},
		"ca-file": {caFile}, "client-ca-file": {caFile}, "cert-file": {cert}, "key-file": {key},
	}
	ports := []int{harness.FreePort(t), harness.FreePort(t)}
	all := strings.Join(services, ",")
	m.Eureka().Register(harness.Instance{App: "all", VIP: all, Addr: a.addr, Metadata: metadata{"zone": "a", "a": "a", "hint": "a", "weight": "2147483647"}})
	m.Eureka().Register(harness.Instance{App: "all", VIP: all, Addr: harness.FreeAddr(t), Metadata: b.portMetadata(t)})
	m.addSecure("a_b", "secure", "localhost", ca.Issue("localhost"), nil) // a policy may have it looked up
	inbound := m.StartInbound(ca.IdentityDir("orders"), harness.Instance{App: "orders", Addr: a.addr})
	proxies := []*harness.Envoy{inbound.Envoy, m.proxy("--zone", "a"), m.proxy("--state-of-the-world"), m.gateway()}
	proxyless := bootstrap(t, "--role", "proxyless", "--zone", "a", "--xds-addr", m.XDSAddr)

	for round := range *policyCount {
		tree := generator{seed.Rand(uint64(round)), texts, ports}.policy(t)
		marker := fmt.Sprintf("round-%d-", round)
		mark(tree, marker)
		text := toYAML(t, tree)
		harness.Succeed(t, "check", harness.WriteFile(t, "policy.yaml", text))
		m.WriteConfig(text)
		for _, envoy := range proxies {
			harness.Eventually(t, func() error {
				if err := envoy.NoRejections(); err != nil {
					t.Fatalf("round %d: %v\n%s", round, err, text)
				}
				return equal(marker+" is routed", strings.Contains(envoy.Admin("/config_dump?resource=dynamic_route_configs").Body, marker), true)
			})
		}
		for _, service := range services {
			conn := dialProxyless(t, proxyless, service)
			// A policy may leave a call no time or no instance, but gRPC must have understood it.
			if _, err := callGRPC(t, conn); strings.Contains(m.Log(), "rejected") || status.Code(err) == codes.Internal {
				t.Fatalf("round %d: %s: a client rejected an update; the call's error is %v\n%s", round, service, err, text)
			}
			conn.Close()
		}
	}
}

// mark adds a service by which to tell that each proxy has the policy.
func mark(tree harness.Object, marker string) {
	harness.Dig(tree, "services", marker)
	if sidecar := harness.Dig(tree, "sidecars", "sidecar"); sidecar["services"] != nil {
		sidecar["services"] = append(sidecar["services"].([]any), marker)
	}
	gateway := harness.Dig(tree, "gateways", "edge")
	exposed, _ := gateway["expose"].([]any)
	gateway["expose"] = append(exposed, harness.Object{"service": marker})
}

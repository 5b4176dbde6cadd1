package routing

import (
	"crypto/sha256"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestBootstrapCarriesCredentials(t *testing.T) {
	const token = "a-token-that-only-this-test-knows"
	t.Setenv("PROXY_TOKEN", token)
	ca := harness.NewAuthority(t, "ca")
	caFile := harness.WriteFile(t, "ca.pem", ca.Cert)
	serverCert, serverKey := pemFiles(t, ca.Issue("127.0.0.1", "localhost"))
	cert, key := pemFiles(t, ca.Issue("proxy.test"))
	server := harness.NewServer(t, "--xds-tls-cert", serverCert, "--xds-tls-key", serverKey, "--xds-tls-client-ca", caFile)
	m := mesh{server.WriteConfig(fmt.Sprintf(`
access:
  anonymous: {roles: [register], names: ["*"]}
  credentials:
    - {name: by-token, roles: [read], hashes: ["sha256:%x"]}
    - {name: by-certificate, roles: [read], certificates: [proxy.test]}
`, sha256.Sum256([]byte(token)))).Start(), t}
	m.register(harness.StartBackend(t, "web"), harness.Instance{App: "orders", Metadata: startGRPCBackend(t, "grpc").portMetadata(t)})

	wantAnswers(t, m.proxy("--ca", caFile, "--token-env", "PROXY_TOKEN").Request("orders", "/"), "web")

	byName := []string{"--ca", caFile, "--cert", cert, "--key", key, "--xds-addr", strings.Replace(m.XDSAddr, "127.0.0.1", "localhost", 1)}
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{Bootstrap: bootstrap(t, byName...)})
	wantAnswers(t, envoy.Request("orders", "/"), "web")
	harness.Must(t, grpcAnswers(t, dialProxyless(t, bootstrap(t, append(byName, "--role", "proxyless")...), "orders"), "grpc"))
}

func TestBootstrapTrustsOnlyTheServersThatItNames(t *testing.T) {
	t.Parallel()
	ca := harness.NewAuthority(t, "ca")
	cert, key := pemFiles(t, ca.Issue("some-service.test"))
	server := harness.StartServer(t, "--xds-tls-cert", cert, "--xds-tls-key", key)
	envoy := harness.LaunchEnvoy(t, harness.EnvoyOptions{
		Bootstrap: bootstrap(t, "--ca", harness.WriteFile(t, "ca.pem", ca.Cert), "--xds-addr", server.XDSAddr),
	})
	harness.Eventually(t, func() error { return equal("refused for its name", envoy.Stat(`ssl\.fail_verify_san$`) > 0, true) })
	server.WaitLog("a TLS handshake on the xDS port failed")
}

func TestRenderShowsWhatANodeWouldGet(t *testing.T) {
	m := startMesh(t, "{}")
	m.add("orders", "orders-1", metadata{"version": "v1"})
	m.add("billing", "billing-1", nil)
	proposed := harness.WriteFile(t, "rollcall.yaml", canaryPolicy+"gateways: {edge: {expose: [{service: billing}]}}")
	names := regexp.MustCompile(`(?m)^'@type': \S+\.(\w+)\n(?:cluster_)?name: (\S+)`)

	for flags, want := range map[string]string{
		"--type clusters":                                         "Cluster Passthrough, Cluster Self, Cluster billing, Cluster orders, Cluster orders/canary, Cluster orders/stable",
		"--on-demand":                                             "Cluster Passthrough, Cluster Self, Listener sidecar, RouteConfiguration sidecar",
		"--role eds-only --services ORDERS":                       "ClusterLoadAssignment orders",
		"--role proxyless --services billing":                     "Cluster billing, ClusterLoadAssignment billing, Listener billing, RouteConfiguration billing",
		"--bootstrap ../../envoy-configs/grpc.json --type routes": "RouteConfiguration billing, RouteConfiguration orders",
		"--bootstrap ../../envoy-configs/gateway.yaml":            "Cluster billing, ClusterLoadAssignment billing, Listener gateway, RouteConfiguration gateway",
	} {
		var got []string
		out := harness.Succeed(t, append([]string{"render", "--config", proposed, "--server", m.URL}, strings.Fields(flags)...)...)
		for _, match := range names.FindAllStringSubmatch(out, -1) {
			got = append(got, match[1]+" "+match[2])
		}
		if err := equal(flags, strings.Join(got, ", "), want); err != nil {
			t.Error(err)
		}
	}

	for flags, want := range map[string]string{
		"--role gateway --name other": `no gateway named "other"`,
		"--type filters":              "is not one of",
		"--bootstrap " + proposed:     "has no node",
	} {
		result := harness.Rollcall(t, append([]string{"render"}, strings.Fields(flags)...)...)
		if result.Code == 0 || !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: got %+v, want %q", flags, result, want)
		}
	}
}

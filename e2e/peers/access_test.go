package peers_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const password = "rollcall_S3CRET"

// withCredentials gives a node one credential for each role, whose token is password and the role's name.
func withCredentials(node *harness.Server) *harness.Server {
	config := harness.CredentialsHeader
	for role, names := range map[string]string{"read": "", "register": `"*"`, "peer": "", "operate": ""} {
		config += fmt.Sprintf("    - {name: %s, roles: [%[1]s], names: [%s], hashes: [\"sha256:%x\"]}\n", role, names, sha256.Sum256([]byte(password+role)))
	}
	return node.WriteConfig(config)
}

func as(role, url string) string {
	return harness.WithUser(url, role, password+role)
}

func TestOnlyThePeerRoleReplicates(t *testing.T) {
	t.Parallel()
	node := withCredentials(harness.NewServer(t))
	node.Args = []string{"--peer", as("peer", node.EurekaURL())}
	node.Start()
	for _, route := range []string{"batch/", "rollcall/push", "rollcall/compare"} {
		for url, want := range map[string]int{
			node.EurekaURL():                 http.StatusUnauthorized,
			as("read", node.EurekaURL()):     http.StatusForbidden,
			as("register", node.EurekaURL()): http.StatusForbidden,
			as("operate", node.EurekaURL()):  http.StatusForbidden,
			as("peer", node.EurekaURL()):     http.StatusOK,
		} {
			if reply := harness.NewEureka(t, url).Do(http.MethodPost, "peerreplication/"+route, "{}"); reply.Status != want {
				t.Errorf("%s%s: status %d, want %d", url, route, reply.Status, want)
			}
		}
	}
}

func TestPeersAndMirrorsUseTLSAndShowNoPassword(t *testing.T) {
	t.Parallel()
	authority := harness.NewAuthority(t, "cluster")
	ca, pair := harness.WriteFile(t, "ca.pem", authority.Cert), authority.Issue("127.0.0.1")
	cert, key := harness.WriteFile(t, "cert.pem", pair.Cert), harness.WriteFile(t, "key.pem", pair.Key)
	var nodes []*harness.Server
	for range 3 {
		node := withCredentials(harness.NewServer(t, "--tls-cert", cert, "--tls-key", key, "--peer-ca", ca, "--peer-wait", "100ms", "--log-level", "debug"))
		node.URL, node.Client = as("peer", "https://"+node.EurekaAddr), harness.NewClient(authority.ClientConfig())
		nodes = append(nodes, node)
	}
	a, b, mirror := nodes[0], nodes[1], nodes[2]
	down, refusing := as("peer", "https://"+harness.FreeAddr(t)), as("wrong", "https://"+b.EurekaAddr+"/eureka/v2/")
	a.Args = append(a.Args, "--peer", strings.Join([]string{b.EurekaURL(), down, refusing}, ","))
	b.Args = append(b.Args, "--peer", "https://peer@"+a.EurekaAddr, "--peer-password-file", harness.WriteFile(t, "password", "\uFEFF"+password+"peer\r\n"))
	mirror.Args = append(mirror.Args, "--mirror", strings.Join([]string{down, refusing, a.EurekaURL()}, ","))
	for _, node := range nodes {
		node.Start()
	}

	for _, home := range nodes {
		lease := home.Eureka().Register(harness.Instance{App: "orders", Addr: harness.FreeAddr(t)})
		for _, node := range nodes {
			harness.Eventually(t, func() error { return node.Eureka().HasStatus(lease.ID, "UP") })
		}
	}
	a.WaitLog("status 401")
	for _, node := range nodes {
		shown := node.Log()
		for _, path := range []string{"/eureka/status", "/api/v1/status", "/api/v1/events", "/metrics"} {
			reply := node.Get(path)
			harness.Must(t, reply.OK())
			shown += reply.Body
		}
		if strings.Contains(shown, password) {
			t.Errorf("a password shows in:\n%s", shown)
		}
	}
}

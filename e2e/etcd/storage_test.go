package etcd_test

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

var prefix = clientv3.WithPrefix()

func wantKeys(t *testing.T, c *cluster, under string, count int) error {
	client := c.client()
	defer client.Close()
	response, err := client.Get(t.Context(), under, prefix, clientv3.WithCountOnly())
	if err == nil && response.Count != int64(count) {
		return fmt.Errorf("etcd has %d keys under %s, want %d", response.Count, under, count)
	}
	return err
}

func TestADefaultEtcdStaysTheSameSize(t *testing.T) {
	c := startCluster(t, 2, "--etcd-history", "1s")
	const rounds, writes, size = 10, 20, 50 << 10
	eureka, client := c.balancer(), c.client()
	for range rounds {
		for i := range writes {
			instance := lasting(fmt.Sprint("orders-", i%2))
			instance.Metadata = map[string]string{"blob": strings.Repeat("x", size)}
			harness.Must(t, eureka.Post(instance).OK())
		}
		head, err := client.Get(t.Context(), "/rollcall/v1/head")
		harness.Must(t, err)
		harness.Eventually(t, func() error {
			if compacted := c.etcd[0].Metric("etcd_debugging_mvcc_compact_revision"); int64(compacted) < head.Header.Revision {
				return fmt.Errorf("etcd is compacted to revision %v of %d", compacted, head.Header.Revision)
			}
			return nil
		})
	}
	if got := c.etcd[0].Metric("etcd_mvcc_db_total_size_in_bytes"); got > rounds*writes*size/2 {
		t.Errorf("etcd's file is %.0f bytes after %d were written", got, rounds*writes*size)
	}
}

func TestPrefixesKeepFleetsApart(t *testing.T) {
	t.Parallel()
	c := startEtcd(t, 1).add(1, "--warm-up=0").add(1, "--warm-up=0", "--etcd-prefix", "/rollcall/staging").add(1, "--etcd-prefix", "/rollcall/staging/")
	production, staging := c.nodes[0].Eureka().Register(lasting("production")), c.nodes[1].Eureka().Register(lasting("staging"))
	harness.Must(t, allUp(production).on(c.nodes[0])())
	harness.Must(t, allUp(staging).on(c.nodes[1:]...)())
	harness.Must(t, wantKeys(t, c, "/rollcall/staging/v1/instances/ORDERS/staging", 1))
}

// The sample was written by the first release, and every later one must read it.
func TestFormatOneIsReadAndANewerOneIsLeftAlone(t *testing.T) {
	t.Parallel()
	c := startEtcd(t, 1)
	client := c.client()
	for line := range strings.Lines(harness.ReadFile(t, "testdata/format-1.txt")) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " ")
		_, err := client.Put(t.Context(), key, value)
		harness.Must(t, err)
	}
	_, err := client.Put(t.Context(), "/rollcall/v1/instances/ORDERS/damaged", "{")
	harness.Must(t, err)
	n := c.add(1).nodes[0]
	want := statuses{"plain": "UP", "a/b c": "OUT_OF_SERVICE"}
	harness.Must(t, want.on(n)())
	if listed, err := n.Eureka().Instances(); err != nil || listed["a/b c"].Metadata["weight"] != "5" {
		t.Errorf("the edited metadata is %v (%v)", listed["a/b c"].Metadata, err)
	}
	n.Eureka().Register(lasting("damaged"))
	want["damaged"] = "UP"
	harness.Must(t, want.on(c.add(1).nodes...)())

	_, err = client.Put(t.Context(), "/newer/v1/fleet", `{"format":2,"id":"x"}`)
	harness.Must(t, err)
	older := newNode(t, c.etcd, "--etcd-prefix", "/newer").Launch()
	if code := older.Wait(); code == 0 || !strings.Contains(older.Log(), "newer release") {
		t.Errorf("a node on a newer format exited with %d: %s", code, older.Log())
	}
	harness.Must(t, wantKeys(t, c, "/newer/", 1))
}

func TestTLSAndAPasswordConfinedToThePrefix(t *testing.T) {
	t.Parallel()
	authority := harness.NewAuthority(t, "etcd")
	server, own := authority.Issue("127.0.0.1"), authority.Issue("rollcall")
	file := func(text string) string { return harness.WriteFile(t, "file", text) }
	ca := file(authority.Cert)
	c := &cluster{t: t, etcd: harness.NewEtcdCluster(t, 1, "--cert-file", file(server.Cert), "--key-file", file(server.Key),
		"--client-cert-auth", "--trusted-ca-file", ca, "--bcrypt-cost", "4")}
	etcd := c.etcd[0]
	etcd.URL = "https://" + etcd.Addr
	etcd.Launch().WaitReady()

	const password = "correct-horse-battery"
	ctx, root := t.Context(), dial(t, clientv3.Config{Endpoints: []string{etcd.URL}, TLS: authority.ClientConfig(own)})
	must := func(_ any, err error) { harness.Must(t, err) }
	must(root.UserAdd(ctx, "root", "another-password"))
	must(root.UserGrantRole(ctx, "root", "root"))
	must(root.RoleAdd(ctx, "rollcall"))
	must(root.RoleGrantPermission(ctx, "rollcall", "/rollcall/", clientv3.GetPrefixRangeEnd("/rollcall/"), clientv3.PermissionType(clientv3.PermReadWrite)))
	must(root.UserAdd(ctx, "rollcall", password))
	must(root.UserGrantRole(ctx, "rollcall", "rollcall"))
	must(root.AuthEnable(ctx))

	// Later flags win, so each mistake replaces one of these.
	good := []string{
		"--etcd-ca", ca, "--etcd-cert", file(own.Cert), "--etcd-key", file(own.Key),
		"--etcd-user", "rollcall", "--etcd-password-file", file(password + "\r\n"), "--etcd-history", "1s",
	}
	rotated := file("the-old-password")
	mistaken := map[string]*node{}
	for cause, mistake := range map[string][]string{
		"unknown authority":           {"--etcd-ca", file(harness.NewAuthority(t, "other").Cert)},
		"invalid user ID or password": {"--etcd-password-file", rotated},
		"permission denied":           {"--etcd-prefix", "/elsewhere"},
	} {
		mistaken[cause] = newNode(t, c.etcd, append(good, mistake...)...)
		mistaken[cause].Launch()
	}
	c.add(2, good...)
	lease := c.nodes[0].Eureka().Register(lasting("orders-1"))
	harness.Must(t, allUp(lease).on(c.nodes...)())
	c.nodes[0].WaitLog("only etcd's root role may compact")

	// A restart of etcd ends every token.
	etcd.Kill()
	for cause, n := range mistaken {
		wantStatus(t, cause, n.WaitHealthy().Get("/readyz"), http.StatusServiceUnavailable)
	}
	etcd.Launch().WaitReady()
	harness.Eventually(t, func() error { return drain(c.nodes[0].Eureka(), lease.Instance).OK() })
	drained := statuses{lease.ID: "OUT_OF_SERVICE"}
	harness.Eventually(t, drained.on(c.nodes...))

	for cause, n := range mistaken {
		n.WaitLog(cause)
	}
	harness.Must(t, os.WriteFile(rotated, []byte(password), 0o600))
	repaired := mistaken["invalid user ID or password"]
	repaired.WaitReady()
	harness.Must(t, drained.on(repaired)())
	for _, n := range append(c.nodes, repaired) {
		if shown := n.Log() + n.Get("/api/v1/status").Body; strings.Contains(shown, password) || strings.Contains(shown, "the-old-password") {
			t.Errorf("a password is shown: %s", shown)
		}
	}
}

func TestOnlyOtherNodesAreToldWhatANodeHasHeard(t *testing.T) {
	c := startCluster(t, 1, "--warm-up=0")
	wantStatus(t, "a request without the node's key", c.nodes[0].Get("/api/v1/fleet/heartbeats?within=1h"), http.StatusForbidden)
}

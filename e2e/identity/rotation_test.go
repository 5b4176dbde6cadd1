package identity

import (
	"crypto/tls"
	"crypto/x509"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestRotationOnOneNode(t *testing.T) {
	t.Parallel()
	rotatesUnderLoad(t, harness.NewServer(t, shortLived...))
}

func TestRotationOnPeers(t *testing.T) {
	t.Parallel()
	a, b := harness.NewServer(t), harness.NewServer(t)
	a.Args = slices.Concat(shortLived, []string{"--peer", a.EurekaURL(), "--peer", b.EurekaURL()})
	b.Args = a.Args
	rotatesUnderLoad(t, a, b)
}

func TestRotationOnEtcd(t *testing.T) {
	t.Parallel()
	a, b := harness.NewServer(t), harness.NewServer(t)
	a.Args = slices.Concat(shortLived, []string{"--etcd", harness.StartEtcd(t).URL})
	b.Args, a.DataDir, b.DataDir = a.Args, "", ""
	rotatesUnderLoad(t, a, b)
}

// rotatesUnderLoad has the two sidecars on different nodes, and the application register with the caller's. Each
// sidecar thus starts with a certificate under another root.
func rotatesUnderLoad(t *testing.T, nodes ...*harness.Server) {
	fleet.Fleet{Nodes: nodes}.Start()
	first, last := nodes[:1], nodes[len(nodes)-1:]
	backend := harness.StartBackend(t, "orders-1")
	orders, checkout := launchSidecar(t, "orders", backend, first), launchSidecar(t, "checkout", nil, last)
	orders.ready()
	lease := last[0].Eureka().Register(harness.Instance{App: "orders", Addr: backend.Addr})
	checkout.ready()
	harness.Eventually(t, func() error { return checkout.request("orders").Send().OK() })
	load, stopHandshakes := harness.StartLoad(t, checkout.request("orders")), trickle(t, handshakes(orders.inbound, checkout.dir.load))

	// A re-registration erases edits to the metadata, and a node on etcd forgets its key.
	lease.SetStatus("UP")
	first[0].Restart()
	orders.dir.awaitRenewal(t)
	oldPair, oldRoots := checkout.dir.must(t)

	harness.Must(t, harness.Contains(harness.Succeed(t, "identity", "rotate", "--server", last[0].URL), "Step 3 of 3", "The root is rotated"))
	newPair, newRoots := checkout.dir.must(t)
	if slices.ContainsFunc(oldRoots, func(old *x509.Certificate) bool { return slices.ContainsFunc(newRoots, old.Equal) }) || len(newRoots) != len(nodes) {
		t.Errorf("%d roots are trusted, and should be one new one for each node", len(newRoots))
	}
	with := func(pair tls.Certificate) error {
		return handshakes(orders.inbound, func() (tls.Certificate, []*x509.Certificate, error) { return pair, newRoots, nil }).Send().OK()
	}
	harness.Must(t, with(newPair))
	// In TLS 1.3 the client writes before it learns of a refusal, so it may miss the alert.
	if err := with(oldPair); err == nil || !regexp.MustCompile("unknown certificate authority|reset|broken pipe").MatchString(err.Error()) {
		t.Errorf("a certificate under the old root got: %v", err)
	}
	load.Next(8)
	harness.Must(t, load.Stop().OK())
	stopHandshakes()
	allEncrypted(t, backend)

	backup := first[0].Get("/api/v1/backup").Body
	if strings.Contains(backup, "CERTIFICATE") {
		t.Error("a cluster that restored the backup would trust this one's roots")
	}
	seen := backup + first[0].Get("/api/v1/identity").Body + first[0].Get("/api/v1/local/identity").Body
	if strings.Contains(seen+first[0].Log()+orders.Log(), "PRIVATE KEY") || strings.Contains(orders.Log()+checkout.Log(), "restarting") {
		t.Error("a key has left its host, or Envoy was restarted")
	}
}

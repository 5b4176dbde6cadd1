package peers_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// withholds returns nil if a node refuses reads.
func withholds(node *harness.Server) error {
	if node.Get("/eureka/apps").Status != http.StatusServiceUnavailable || node.Get("/readyz").OK() == nil {
		return errors.New("the node answers reads")
	}
	return nil
}

func TestANodeSyncsBeforeItServesAndProxiesMoveOn(t *testing.T) {
	t.Parallel()
	m := newMesh(t, 2, "--peer-wait", "1h")
	m.Start()
	backend := harness.StartBackend(t, "cart")
	lease := m.Nodes[0].Eureka().Register(harness.Instance{App: "orders", Addr: harness.FreeAddr(t)})
	lease.Override("OUT_OF_SERVICE")
	other := m.Nodes[0].Eureka().Register(harness.Instance{App: "cart", Addr: backend.Addr})

	fresh := m.Nodes[1]
	fresh.Kill()
	fresh.DataDir = t.TempDir()
	m.between(0, 1, (*harness.Relay).Stall)
	fresh.Launch().WaitHealthy()
	// The proxy has nowhere to go at first but the node that is syncing.
	serving := harness.StartRelay(t, m.Nodes[0].XDSAddr)
	serving.Cut()
	envoy := harness.LaunchEnvoy(t, harness.EnvoyOptions{XDS: []string{fresh.XDSAddr, serving.Addr}})
	harness.Consistently(t, 2*time.Second, func() error { return withholds(fresh) })
	serving.Heal()
	envoy.WaitReady().WaitRoute("cart")
	harness.Must(t, withholds(fresh))

	m.Heal(1)
	fresh.WaitReady()
	harness.Must(t, errors.Join(m.HaveStatus(lease.ID, "OUT_OF_SERVICE"), m.HaveStatus(other.ID, "UP")))
}

func TestAHeartbeatWaitsForTheFirstCopy(t *testing.T) {
	t.Parallel()
	m := newMesh(t, 2, "--peer-wait", "1h")
	m.Start()
	lease := m.Nodes[0].Eureka().Register(harness.Instance{App: "orders", Addr: harness.FreeAddr(t)})
	fresh := m.Nodes[1]
	fresh.Kill()
	fresh.DataDir = t.TempDir()
	m.between(0, 1, (*harness.Relay).Stall)
	fresh.Launch().WaitHealthy()

	renewed := make(chan harness.Reply, 1)
	go func() { renewed <- fresh.Eureka().Do(http.MethodPut, lease.Path(), "") }()
	select {
	case reply := <-renewed:
		t.Fatalf("answered before the copy: %+v", reply)
	case <-time.After(300 * time.Millisecond):
	}
	m.Heal(1)
	harness.Must(t, (<-renewed).OK())
}

func TestAClusterThatStartsColdKeepsItsRegistry(t *testing.T) {
	t.Parallel()
	f := direct(t, 3, "--peer-wait", "1h")
	f.Start()
	lease := f.Eureka(t, 0).Register(harness.Instance{App: "orders", Addr: harness.FreeAddr(t)})
	lease.Override("OUT_OF_SERVICE")
	for _, node := range f.Nodes {
		node.Kill()
	}
	f.Nodes[1].DataDir = t.TempDir()
	f.Start()
	harness.Eventually(t, func() error { return f.HaveStatus(lease.ID, "OUT_OF_SERVICE") })
}

func TestANodeWhosePeersAreDownServesItsStoreAfterAWait(t *testing.T) {
	t.Parallel()
	f := direct(t, 2, "--peer-wait", "1s")
	f.Start()
	lease := f.Eureka(t, 0).Register(harness.Instance{App: "orders", Addr: harness.FreeAddr(t)})
	f.Nodes[1].Kill()
	f.Nodes[0].Restart()
	harness.Must(t, f.Nodes[0].Eureka().HasStatus(lease.ID, "UP"))
	f.Nodes[0].WaitLog("going on without the peers")
}

func TestSettingsThatMakeNoSenseAreRefused(t *testing.T) {
	t.Parallel()
	server := harness.FreeAddr(t)
	for reason, args := range map[string][]string{
		"cannot be combined": {"--mirror", "http://" + server, "--peer", "http://" + server},
		"must look like":     {"--peer", server},
		"percent-encoded":    {"--peer", "http://node:" + password + "#1@" + server},
		"URL 1":              {"--mirror", "http://node:" + password + "," + password + "@" + server},
		"holds no URL":       {"--peer", ","},
		"go together":        {"--peer", "http://" + server, "--peer-cert", "cert.pem"},
		"--peer-ca":          {"--peer", "http://" + server, "--peer-ca", "missing.pem"},
		"is empty":           {"--peer", "http://node@" + server, "--peer-password-file", harness.WriteFile(t, "password", "\r\n")},
	} {
		node := harness.NewServer(t, args...).Launch()
		if code := node.Wait(); code == 0 || !strings.Contains(node.Log(), reason) || strings.Contains(node.Log(), password) {
			t.Errorf("%v: exit code %d, want a refusal with %q and no password:\n%s", args, code, reason, node.Log())
		}
	}
}

func TestANewNodeCopiesOneThatListsOnlyItself(t *testing.T) {
	t.Parallel()
	first := direct(t, 1)
	first.Start()
	lease := first.Eureka(t, 0).Register(harness.Instance{App: "orders", Addr: harness.FreeAddr(t)})
	second := harness.StartServer(t, "--peer", first.Nodes[0].EurekaURL())
	harness.Must(t, second.Eureka().HasStatus(lease.ID, "UP"))
}

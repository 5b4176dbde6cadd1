package reliability_test

import (
	"bytes"
	"fmt"
	"path/filepath"
	"testing"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/saved"
	"github.com/rollcall-mesh/rollcall/registry/backend/etcd"
)

func etcdSlot(member *harness.Etcd, name string) saved.Slot {
	return etcd.Slot{Connection: etcd.Connection{Endpoints: []string{member.URL}}, Name: name, Log: zap.NewNop()}
}

func awaitSaved(t *testing.T, slot saved.Slot, part string) (text []byte) {
	t.Helper()
	harness.Eventually(t, func() (err error) {
		if text, err = slot.Read(t.Context()); err != nil {
			return fmt.Errorf("%s: %w", slot, err)
		}
		return harness.Contains(string(text), part)
	})
	return text
}

// No test may use a real DNS server. So the address that is saved for localhost is handed to a name under .onion,
// which Go's resolver fails without a query.
func TestAHostNameThatNoLongerResolvesKeepsItsAddressThroughARestart(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"store", "etcd"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			server := harness.NewServer(t, "--warm-up=0").WriteConfig("defaults: {address: host-name}")
			server.Command.Env = []string{"GODEBUG=netdns=go"}
			var hosts saved.Slot = saved.File(filepath.Join(server.DataDir, "hosts.json"))
			if mode == "etcd" {
				member := harness.StartEtcd(t)
				server.DataDir, server.Args, hosts = "", append(server.Args, "--etcd", member.URL), etcdSlot(member, "hosts")
			}
			backend := harness.StartBackend(t, "orders")
			server.Start()
			for app, name := range map[string]string{"orders": "orders.onion", "other": "localhost"} {
				instance := harness.Instance{App: app, Addr: backend.Addr, Fields: map[string]any{"hostName": name}}
				if app == "other" {
					instance.Addr = "127.0.0.1:9"
				}
				harness.Must(t, server.Eureka().Post(instance).OK())
			}
			text := awaitSaved(t, hosts, `"localhost":["127.0.0.1"`)
			server.Kill()
			harness.Must(t, hosts.Write(t.Context(), bytes.ReplaceAll(text, []byte("localhost"), []byte("orders.onion"))))

			envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.Start().XDSAddr}})
			harness.Eventually(t, func() error { return envoy.Get("orders", "/").OK() })
		})
	}
}

func TestTheLastGoodPolicyOutlastsAWipeOfEtcd(t *testing.T) {
	t.Parallel()
	dir, member := newPolicyDir(t), harness.StartEtcd(t)
	server := harness.NewServer(t, "--policy-dir", dir.path, "--warm-up=0", "--etcd", member.URL)
	server.DataDir = ""
	server.Start()
	awaitSaved(t, etcdSlot(member, "policy"), "orders")
	member.Wipe()
	awaitSaved(t, etcdSlot(member.Launch().WaitReady(), "policy"), "orders")

	server.Kill()
	dir.write("a.yaml", withTypo)
	wantOnlyV1(t, server.Start())
}

func TestARefusedStartLeavesTheLastGoodPolicyAlone(t *testing.T) {
	t.Parallel()
	running := harness.StartServer(t, "--policy-dir", newPolicyDir(t).path)
	policy := saved.File(filepath.Join(running.DataDir, "policy.json"))
	awaitSaved(t, policy, "orders")
	second := harness.NewServer(t, "--policy-dir", t.TempDir())
	second.DataDir = running.DataDir
	if code := second.Launch().Wait(); code != 1 {
		t.Errorf("exit code %d", code)
	}
	harness.Must(t, harness.Contains(harness.ReadFile(t, policy.String()), "orders"))
}

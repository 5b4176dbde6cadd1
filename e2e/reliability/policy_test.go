package reliability_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const (
	onlyV1   = "services: {orders: {subsets: {v1: {version: v1}}, routes: [{to: v1}]}}\n"
	withTypo = "services: {orders: {subsets: {v1: {version: v1}}, rutes: [{to: v1}]}}\n"
	typoSeen = `did you mean \"routes\"`
)

// policyDir is a policy directory in which team a keeps requests from version 2 of orders.
type policyDir struct {
	t    *testing.T
	path string
}

func newPolicyDir(t *testing.T) policyDir {
	d := policyDir{t, t.TempDir()}
	d.write("a.yaml", onlyV1)
	return d
}

func (d policyDir) write(name, text string) {
	harness.Must(d.t, os.Rename(harness.WriteFile(d.t, name, text), filepath.Join(d.path, name)))
}

// wantOnlyV1 registers both versions, and sends requests through a new Envoy, which can have kept no earlier policy.
func wantOnlyV1(t *testing.T, server *harness.Server) {
	t.Helper()
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}})
	defer envoy.Kill()
	for _, version := range []string{"v2", "v1"} {
		backend := harness.StartBackend(t, version)
		harness.Must(t, server.Eureka().Post(harness.Instance{
			App: "orders", ID: version, Addr: backend.Addr, Metadata: map[string]string{"version": version},
		}).OK())
	}
	harness.Eventually(t, func() error {
		if got := envoy.Get("orders", "/").Backend(); got != "v1" {
			return fmt.Errorf("answered by %q", got)
		}
		return nil
	})
	if got := envoy.Request("orders", "/").Repeat(40).ByBackend(); got["v1"] != 40 {
		t.Errorf("requests went to %v", got)
	}
}

func TestTheLastGoodPolicyOutlastsTyposMovesAndRestarts(t *testing.T) {
	for _, mode := range []string{"store", "etcd"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			dir := newPolicyDir(t)
			server := harness.NewServer(t, "--policy-dir", dir.path, "--warm-up=0")
			if mode == "etcd" {
				server.DataDir, server.Args = "", append(server.Args, "--etcd", harness.StartEtcd(t).URL)
			}
			server.Start()
			dir.write("a.yaml", withTypo)
			server.WaitLog(typoSeen)
			server.Stop()
			wantOnlyV1(t, server.Start())
			harness.Expect(t, harness.Rollcall(t, "check", dir.path), 1, "a.yaml:1", "rutes")
			harness.Must(t, harness.Contains(harness.Rollcall(t, "status", "--server", server.URL).Stdout, "a.yaml:1", "rutes"))

			dir.write("b.yaml", withTypo)
			dir.write("a.yaml", "{}")
			server.WaitLog("may have moved to this file")
			wantOnlyV1(t, server)
			server.Restart()
			wantOnlyV1(t, server)
		})
	}
}

func TestANodeWithAnEmptyDiskGetsTheLastGoodPolicyFromAPeer(t *testing.T) {
	t.Parallel()
	dir := newPolicyDir(t)
	first := harness.StartServer(t, "--policy-dir", dir.path)
	dir.write("a.yaml", withTypo)
	first.WaitLog(typoSeen)
	second := harness.StartServer(t, "--policy-dir", dir.path, "--warm-up=0", "--peer-wait=100ms", "--peer", first.EurekaURL())
	wantOnlyV1(t, second)
}

func TestAStartThatCannotKnowThePolicyOrTheAccessIsRefused(t *testing.T) {
	t.Parallel()
	dir := newPolicyDir(t)
	refused := func(server *harness.Server, texts ...string) {
		t.Helper()
		if code := server.Launch().Wait(); code != 1 {
			t.Errorf("exit code %d", code)
		}
		harness.Must(t, harness.Contains(server.Log(), texts...))
	}
	const access = "access: {anonymous: {roles: [read]}}\n"
	server := harness.NewServer(t, "--policy-dir", dir.path).WriteConfig(access).Start()
	server.Stop()
	refused(server.WriteConfig("services:\n  "+access), "rollcall.yaml:2")

	dir.write("a.yaml", withTypo)
	refused(harness.NewServer(t, "--policy-dir", dir.path), "a.yaml:1", "no last good policy")
}

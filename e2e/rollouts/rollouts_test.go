// Package rollouts_test deploys good and bad versions behind real Envoys and gRPC, on one node, on peers and on etcd.
package rollouts_test

import (
	"fmt"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/operate"
)

const config = `
services:
  good: {rollout: {by: build, steps: [40], step-time: 1s}}
  bad: {rollout: {by: build, steps: [20, 50]}, retries: {statuses: [500], methods: [GET, POST]}, outliers: {eject-for: 1s}}
  slow: {rollout: {by: build, steps: [40], step-time: 5s}}
  quiet: {rollout: {by: build}}
`

func register(server *harness.Server, service, build, addr string) {
	server.Eureka().Register(harness.Instance{App: service, Addr: addr, Metadata: map[string]string{"build": build}})
}

func deploy(t *testing.T, server *harness.Server, service, build string, handler http.Handler) *harness.Backend {
	backend := harness.NewBackend(t, build).Serve(handler)
	register(server, service, build, backend.Addr)
	return backend
}

func awaitStatus(t *testing.T, server *harness.Server, service string, texts ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		reply := server.Get("/api/v1/rollout?service=" + service)
		return harness.Contains(reply.Body, texts...)
	})
}

// startNodes returns one node twice, or two.
func startNodes(t *testing.T, mode string) (here, there *harness.Server) {
	here = harness.NewServer(t).WriteConfig(config)
	if mode == "single" {
		return here.Start(), here
	}
	there = harness.NewServer(t).WriteConfig(config)
	args := []string{"--peer", here.EurekaURL(), "--peer", there.EurekaURL()}
	if mode == "etcd" {
		args, here.DataDir, there.DataDir = []string{"--etcd", harness.StartEtcd(t).URL, "--warm-up=0"}, "", ""
	}
	here.Args, there.Args = args, args
	fleet.Fleet{Nodes: []*harness.Server{here, there}}.Start()
	return here, there
}

// Instances and operators use one node, and the proxy the other.
func TestVersionsAreJudgedByTheirCalls(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"single", "peer", "etcd"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			here, there := startNodes(t, mode)
			envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{there.XDSAddr}, Edit: func(bootstrap harness.Object) {
				bootstrap["stats_flush_interval"] = "1s"
			}})
			old := map[string]string{}
			for _, service := range []string{"good", "bad", "slow", "quiet"} {
				old[service] = deploy(t, here, service, "1", nil).Addr
				envoy.WaitHosts(service, old[service])
			}
			envoy.WaitRoute("good")

			promoted := deploy(t, here, "good", "2", nil)
			broken := deploy(t, here, "bad", "2", http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusInternalServerError) }))
			deploy(t, here, "slow", "2", http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(600 * time.Millisecond) }))
			envoy.WaitHosts("quiet", old["quiet"], deploy(t, here, "quiet", "2", nil).Addr)
			if shares := envoy.Request("quiet", "/").Repeat(200).ByBackend(); shares["2"] < 7 || shares["2"] > 13 {
				t.Errorf("200 calls at the first step went to %v, want 5%% to the new build", shares)
			}
			good, bad := harness.StartLoad(t, envoy.Request("good", "/")), harness.StartLoad(t, envoy.Request("bad", "/"))
			slow := harness.StartLoad(t, envoy.Request("slow", "/"))

			// Retries hide every failure from callers, and not from the judge.
			harness.Expect(t, operate.CLI(t, here, "rollout", "wait", "bad", "--version", "2"), 6, "bad 2: rolled back", "the application's own 5xx")
			envoy.WaitHosts("bad", old["bad"])
			harness.Must(t, bad.Stop().OK())
			if failed := len(broken.Received()); failed >= 25 {
				t.Errorf("the bad build got %d calls", failed)
			} else {
				t.Logf("the bad build was out after %d calls", failed)
			}
			harness.Expect(t, operate.CLI(t, here, "rollout", "wait", "good"), 0, "good 2: promoted")
			envoy.WaitHosts("good", promoted.Addr)
			harness.Must(t, good.Stop().OK())
			harness.Must(t, harness.Contains(there.Get("/api/v1/services?search=good").Body, `"retired":1`))
			harness.Expect(t, operate.CLI(t, here, "rollout", "wait", "slow"), 6, "2 took over")
			slow.Stop()

			harness.Expect(t, operate.CLI(t, here, "rollout", "wait", "quiet", "--timeout", "1s"), 4, "Too little traffic")
			harness.Expect(t, operate.CLI(t, here, "rollout", "abort", "quiet"), 0, "Aborted by")
			envoy.WaitHosts("quiet", old["quiet"])

			// What starts next has only the data directory, a peer or etcd.
			switch mode {
			case "single":
				restoreElsewhere(t, here)
			case "peer":
				there.DataDir = t.TempDir()
			case "etcd":
				here.Kill()
			}
			there.Restart()
			for service, verdict := range map[string]string{"good": "promoted", "bad": "rolled back", "quiet": "rolled back"} {
				harness.Must(t, harness.Contains(there.Get("/api/v1/rollout?service="+service).Body, fmt.Sprintf(`"verdict":%q`, verdict)))
			}
			harness.Expect(t, operate.CLI(t, there, "rollout", "promote", "bad"), 0, "bad 2: promoted")
			envoy.WaitHosts("bad", broken.Addr)
		})
	}
}

func restoreElsewhere(t *testing.T, from *harness.Server) {
	file, to := filepath.Join(t.TempDir(), "backup"), harness.NewServer(t).WriteConfig(config).Start()
	harness.Expect(t, operate.CLI(t, from, "backup", file), 0)
	harness.Expect(t, operate.CLI(t, to, "restore", file), 0, "Restored 4 decisions")
	awaitStatus(t, to, "bad", `"verdict":"rolled back"`)
}

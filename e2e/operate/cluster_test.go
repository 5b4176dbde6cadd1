package operate

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// coversEveryNode starts two nodes that refuse anonymous reads of the API, with the flags that join returns for each.
func coversEveryNode(t *testing.T, join func(nodes []*harness.Server) []string, credentials string) (here, there *harness.Server) {
	token, entry := harness.NewCredential(t, "alice", "--role", "operate")
	config := harness.CredentialsHeader + credentials + entry + "  anonymous: {roles: [register], names: ['*']}\n"
	nodes := []*harness.Server{harness.NewServer(t, "--node-name", "here"), harness.NewServer(t, "--node-name", "there")}
	for _, node := range nodes {
		node.WriteConfig(config).Args = append(node.Args, join(nodes)...)
	}
	fleet.Fleet{Nodes: nodes}.Start()
	here, there = nodes[0], nodes[1]
	o := StartOrders(t, here)
	here.URL = "http://alice:" + token + "@" + here.EurekaAddr
	envoy := o.StartProxy(t, harness.EnvoyOptions{NodeID: "remote", Edit: func(bootstrap harness.Object) {
		harness.Dig(bootstrap, "dynamic_resources", "ads_config", "grpc_services", 0)["initial_metadata"] = []any{
			harness.Object{"key": "authorization", "value": "Bearer " + token},
		}
	}}, there.XDSAddr)
	await(t, here, "explain a", "It gets traffic from 1 proxy", "remote", "sidecar - there", "yes in-sync")

	envoy.Freeze()
	drain := startCLI(t, here, "drain", "a", "--wait")
	drain.WaitLog("on there) has not acknowledged")
	envoy.Resume()
	succeeds(t, drain, "1 proxy acknowledged")
	if strings.Contains(drain.Log(), "--caller-cache") {
		t.Errorf("nothing polls, yet:\n%s", drain.Log())
	}
	harness.Must(t, envoy.HasHosts("orders", o.B.Addr))

	there.WriteConfig(config + "defaults: {balancing: random}\n")
	await(t, here, "status", "there "+there.URL, "(differs)")
	harness.Must(t, harness.Contains(here.Get("/metrics").Body, "rollcall_cluster_policy_mismatches 1"))

	harness.Expect(t, CLI(t, here, "release"), 0, "here: 0", "there: 0")
	if reply := (harness.Request{Method: "POST", URL: here.URL + "/api/v1/local/release?by=bob"}).Send(); reply.Status != http.StatusForbidden {
		t.Errorf("an operator posing as a node got %d", reply.Status)
	}

	there.Freeze()
	harness.Expect(t, CLI(t, here, "release"), 4, "Node there did not answer")
	harness.Expect(t, CLI(t, here, "drain", "b", "--wait", "--timeout", "7s"), 4, "node there did not answer")
	there.Resume()
	return here, there
}

func TestCommandsCoverEveryPeer(t *testing.T) {
	t.Parallel()
	token, entry := harness.NewCredential(t, "node", "--role", "peer")
	coversEveryNode(t, func(nodes []*harness.Server) (flags []string) {
		for _, node := range nodes {
			flags = append(flags, "--peer", "http://node:"+token+"@"+node.EurekaAddr+"/eureka/")
		}
		return flags
	}, entry)
}

func TestCommandsCoverEveryNodeOnEtcd(t *testing.T) {
	t.Parallel()
	etcd := harness.StartEtcd(t)
	here, there := coversEveryNode(t, func(nodes []*harness.Server) []string {
		for _, node := range nodes {
			node.DataDir = ""
		}
		return []string{"--etcd", etcd.URL, "--warm-up=0"}
	}, "")
	await(t, here, "status", "(differs) ok")
	there.Stop()
	startCLI(t, here, "drain", "b", "--wait", "--proxy-grace", "1m").WaitLog("node there has just left")
}

func TestReleaseOnOnePeerReleasesOnAll(t *testing.T) {
	t.Parallel()
	here, there := harness.NewServer(t), harness.NewServer(t)
	here.Args, there.Args = []string{"--peer", there.EurekaURL()}, []string{"--peer", here.EurekaURL()}
	nodes := []*harness.Server{here, there}
	fleet.Fleet{Nodes: nodes}.Start()
	here.Eureka().Register(harness.Instance{App: "payments", Addr: Idle(0), Interval: time.Second, Duration: time.Minute})
	for n := range 12 {
		instance := harness.Instance{App: "orders", ID: fmt.Sprint(n), Addr: Idle(n + 1), Interval: 2 * time.Second, Duration: 6 * time.Second}
		harness.Must(t, here.Eureka().Post(instance).OK())
		harness.Must(t, here.Eureka().Do("PUT", "apps/ORDERS/"+instance.ID, "").OK())
	}
	for _, node := range nodes {
		await(t, node, "status", "held 12 leases")
	}
	harness.Expect(t, CLI(t, here, "release"), 0, "Evicted 12 held leases.")
	for _, node := range nodes {
		harness.Expect(t, CLI(t, node, "status"), 0, " 1 instance,")
	}
}

func TestAMirrorPassesADrainOnAndWaitsForItsCallers(t *testing.T) {
	t.Parallel()
	source := harness.StartServer(t)
	o := StartOrders(t, source)
	mirror := startMirror(t, source)
	envoy := o.StartProxy(t, harness.EnvoyOptions{}, mirror.XDSAddr)

	drain := startCLI(t, mirror, "drain", "a", "--wait")
	drain.WaitLog("Proxies are done. Callers may poll " + source.URL)
	harness.Must(t, envoy.HasHosts("orders", o.B.Addr))
	harness.Expect(t, CLI(t, source, "instances", "--only", "drained"), 0, "ORDERS/a")
	harness.Expect(t, CLI(t, mirror, "explain", "b"), 0, "kept by the mirrored server")

	source.Kill()
	await(t, mirror, "status", "mirror mode", "synced", "cluster problem")
	if result := CLI(t, mirror, "undrain", "a"); result.Code != 1 || strings.Contains(result.Stdout, "Undrained") {
		t.Errorf("with its source down: %+v", result)
	}
}

func startMirror(t *testing.T, source *harness.Server) *harness.Server {
	mirror := harness.NewServer(t, "--mirror", source.EurekaURL(), "--mirror-interval", "1s")
	mirror.DataDir = ""
	return mirror.Start()
}

package operate

import (
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestEveryNodeKeepsWhoDrainedAnInstance(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"peer", "etcd"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			token, entry := harness.NewCredential(t, "alice", "--role", "operate")
			config := harness.CredentialsHeader + entry + "  anonymous: {roles: [read, register, peer], names: ['*']}\n"
			here, there := harness.NewServer(t).WriteConfig(config), harness.NewServer(t).WriteConfig(config)
			args := []string{"--peer", here.EurekaURL(), "--peer", there.EurekaURL()}
			if mode == "etcd" {
				args, here.DataDir, there.DataDir = []string{"--etcd", harness.StartEtcd(t).URL, "--warm-up=0"}, "", ""
			}
			here.Args, there.Args = args, args
			fleet.Fleet{Nodes: []*harness.Server{here, there}}.Start()
			StartOrders(t, here)
			before := time.Now()
			harness.Expect(t, CLI(t, here, "drain", "a", "--token-file", harness.WriteFile(t, "token", token)), 0)
			after := time.Now()

			const alice = "by operator alice at 127.0.0.1"
			await(t, there, "events orders", "drained ORDERS/a (OUT_OF_SERVICE) "+alice)
			for _, node := range []*harness.Server{there, here} {
				node.Restart()
				await(t, node, "explain a", "from an override set", alice)
				await(t, node, "events orders", "drained ORDERS/a (OUT_OF_SERVICE) "+alice)
				var page struct{ Events []struct{ At time.Time } }
				harness.Must(t, node.Get("/api/v1/events?search=drained").JSON(&page))
				if len(page.Events) != 1 || page.Events[0].At.Before(before) || page.Events[0].At.After(after) {
					t.Errorf("drained between %v and %v, but the events are %v", before, after, page.Events)
				}
			}
		})
	}
}

func TestADrainThatOutlastsItsLeaseCanBeSeenAndUndone(t *testing.T) {
	t.Parallel()
	server := harness.NewServer(t, "--warm-up=0").Start()
	paused := map[string]harness.Instance{}
	for n, id := range []string{"undrained", "evicted", "left"} {
		paused[id] = harness.Instance{App: "app-" + id, ID: id, Addr: Idle(n), Interval: time.Second, Duration: 3 * time.Second}
		harness.Must(t, server.Eureka().Post(paused[id]).OK())
		harness.Must(t, server.Eureka().Do("PUT", "apps/app-"+id+"/"+id+"/status?value=OUT_OF_SERVICE", "").OK())
	}
	await(t, server, "status", " 0 instances", "drained and gone 3 instances")
	server.Restart()

	await(t, server, "instances --only drained", "APP-UNDRAINED/undrained", "APP-LEFT/left "+Idle(2), "client at 127.0.0.1")
	harness.Expect(t, CLI(t, server, "explain", "undrained"), 0, "It is no longer registered, but is still drained", "by client at 127.0.0.1")
	harness.Expect(t, CLI(t, server, "drain", "left"), 0, "stays drained if it registers again")
	harness.Expect(t, CLI(t, server, "undrain", Idle(0)), 0, "Undrained APP-UNDRAINED/undrained, which is no longer registered.")
	harness.Expect(t, CLI(t, server, "evict", "evicted"), 0)
	harness.Expect(t, CLI(t, server, "events"), 0, "undrained APP-UNDRAINED/undrained by operator", "evicted APP-EVICTED/evicted by operator")
	harness.Expect(t, CLI(t, server, "undrain", "undrained"), 3)

	for id, want := range map[string]string{"undrained": "UP", "evicted": "UP", "left": "OUT_OF_SERVICE"} {
		server.Eureka().Register(paused[id])
		harness.Must(t, server.Eureka().HasStatus(id, want))
	}
}

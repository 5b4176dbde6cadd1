package etcd_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// startTraffic registers backends and calls them through a proxy on the nodes. The test fails if any call does.
func startTraffic(t *testing.T, eureka *harness.Eureka, nodes ...*node) (*harness.Envoy, []*harness.Lease) {
	var leases []*harness.Lease
	var servers []string
	for _, id := range []string{"web-1", "web-2"} {
		instance := brief(id)
		instance.App, instance.Addr = "web", harness.StartBackend(t, id).Addr
		leases = append(leases, eureka.Register(instance))
	}
	for _, n := range nodes {
		servers = append(servers, n.XDSAddr)
	}
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: servers})
	envoy.WaitRoute("web")
	load := harness.StartLoad(t, envoy.Request("web", "/"))
	t.Cleanup(func() {
		load.Next(20)
		if err := load.Stop().OK(); err != nil {
			t.Error(err)
		}
	})
	return envoy, leases
}

func TestLosingQuorumForLongerThanTheLeasesEvictsNothingAlive(t *testing.T) {
	t.Parallel()
	c := startEtcd(t, 3).add(3)
	balancer := c.balancer()
	envoy, alive := startTraffic(t, balancer, c.nodes[0])
	alive = slices.Concat(alive, registerBrief(balancer, "roaming", 5), registerBrief(c.nodes[1].Eureka(), "sticky", 5))
	dies := c.nodes[2].Eureka().Register(brief("dies"))
	cancels := c.nodes[2].Eureka().Register(brief("cancels"))
	harness.Must(t, allUp(append(alive, dies, cancels)...).on(c.nodes...)())

	// One member's death costs at most an election.
	c.etcd[0].Kill()
	harness.Eventually(t, func() error { return balancer.Do(http.MethodPut, cancels.Path()+"/metadata?weight=2", "").OK() })

	c.etcd[1].Kill()
	dies.Pause()
	// With no word between the nodes, each can judge only the leases that it hears.
	for _, n := range c.nodes {
		n.fromOthers.Cut()
	}
	harness.Consistently(t, 3*duration, allUp(append(alive, dies, cancels)...).on(c.nodes...))

	wantStatus(t, "an override", drain(c.nodes[0].Eureka(), alive[0].Instance), http.StatusServiceUnavailable)
	cancels.Cancel()
	late := brief("late")
	late.App, late.Addr = "late", harness.StartBackend(t, "late").Addr
	alive = append(alive, c.nodes[0].Eureka().Register(late))
	envoy.WaitRoute("late")

	c.etcd[0].Launch()
	harness.Eventually(t, allUp(alive...).on(c.nodes...))
	harness.Consistently(t, duration, allUp(alive...).on(c.nodes...))
	harness.WantNoLeaseLost(t, alive...)
}

func TestAnEtcdMemberThatHangsIsLeftBehind(t *testing.T) {
	t.Parallel()
	c := startEtcd(t, 3).add(2)
	leases := registerBrief(c.balancer(), "orders", 5)
	c.etcd[0].Freeze()
	// Until the node drops that member, one request in three goes there.
	harness.Eventually(t, func() (err error) {
		for i := 0; i < 6 && err == nil; i++ {
			err = drain(c.nodes[0].Eureka(), leases[0].Instance).OK()
		}
		return err
	})
	leases[1].Pause()
	want := allUp(leases[2:]...)
	want[leases[0].ID] = "OUT_OF_SERVICE"
	harness.Eventually(t, want.on(c.nodes...))
	harness.WantNoLeaseLost(t, slices.Delete(leases, 1, 2)...)
}

func TestAWipedEtcdIsRefilledAndNoViewIsEverEmpty(t *testing.T) {
	c := startCluster(t, 2)
	_, leases := startTraffic(t, c.balancer(), c.nodes...)
	quiet := c.nodes[0].Eureka().Register(lasting("quiet"))
	quiet.Override("OUT_OF_SERVICE")
	want := allUp(leases...)
	want[quiet.ID] = "OUT_OF_SERVICE"
	harness.Must(t, want.on(c.nodes...)()) // or the cut could come before a node has heard

	// A new node finds the empty etcd first, along with a proxy that already has a configuration.
	for _, n := range c.nodes {
		n.links((*harness.Relay).Cut)
	}
	c.etcd[0].Wipe()
	c.etcd[0].Launch().WaitReady()
	first := newNode(t, c.etcd)
	first.Launch().WaitHealthy()
	returning := first.Eureka()
	returning.Header.Set("User-Agent", "Java-EurekaClient/v2.0.5")
	harness.Eventually(t, func() error {
		if reply := returning.Do(http.MethodGet, "apps/delta", ""); reply.Status != http.StatusServiceUnavailable {
			t.Fatalf("a node on an empty etcd answered %d: %s", reply.Status, reply.Body)
		}
		if reason := first.Get("/readyz").Body; !strings.Contains(reason, "is new") {
			return fmt.Errorf("the node is not ready because %s", reason)
		}
		return nil
	})
	harness.Consistently(t, duration, want.on(c.nodes...))
	wantStatus(t, "readiness", first.Get("/readyz"), http.StatusServiceUnavailable)

	for _, n := range c.nodes {
		n.heal()
	}
	first.Await(20*time.Second, func() error { return first.Get("/readyz").OK() }) // well before its warm-up would end
	c.nodes = append(c.nodes, first)
	harness.Must(t, want.on(c.nodes...)())

	_, err := c.client().Delete(t.Context(), "/rollcall/", prefix)
	harness.Must(t, err)
	harness.Consistently(t, duration, want.on(c.nodes...))
	harness.Must(t, want.on(c.add(1).nodes...)())
	harness.WantNoLeaseLost(t, leases...)
}

func TestAnEtcdRestoredFromABackupCatchesUp(t *testing.T) {
	c := startCluster(t, 2)
	etcd, eureka := c.etcd[0], c.nodes[0].Eureka()
	kept, cancelled := eureka.Register(lasting("kept")), eureka.Register(lasting("cancelled"))
	dies := eureka.Register(brief("dies"))
	etcd.Kill()
	restore := etcd.Backup()
	etcd.Launch().WaitReady()
	dies.Pause()

	harness.Eventually(t, func() error { return drain(eureka, kept.Instance).OK() })
	cancelled.Cancel()
	added := eureka.Register(lasting("added"))
	want := statuses{kept.ID: "OUT_OF_SERVICE", added.ID: "UP"}
	harness.Eventually(t, want.on(c.nodes...))

	restore()
	etcd.Launch().WaitReady()
	harness.Consistently(t, duration, want.on(c.nodes...))
	harness.Must(t, want.on(c.add(1).nodes...)())

	// A new node that finds the backup before any running node does must not serve it.
	c.nodes[2].Stop()
	for _, n := range c.nodes[:2] {
		n.links((*harness.Relay).Cut)
	}
	restore()
	etcd.Launch().WaitReady()
	first := newNode(t, c.etcd)
	first.Launch().WaitLog("loaded the registry from etcd")
	wantStatus(t, "a read of the backup", first.Get("/eureka/apps"), http.StatusServiceUnavailable)
	c.nodes[0].heal()
	first.WaitReady()
	harness.Must(t, want.on(first)())
}

func TestANodeThatStopsWithWritesThatEtcdLacksSaysSo(t *testing.T) {
	n := startCluster(t, 1).nodes[0]
	lease := n.Eureka().Register(lasting("orders-1"))
	n.loseEtcd()
	lease.Cancel()
	if code := n.Stop(); code == 0 || !strings.Contains(n.Log(), "etcd lacks the latest writes to 1 ") {
		t.Errorf("the node exited with %d: %s", code, n.Log())
	}
}

func TestANodeThatStartsWhileEtcdIsDownWaitsForIt(t *testing.T) {
	c := startCluster(t, 1)
	n := c.nodes[0]
	earlier := n.Eureka().Register(lasting("earlier"))
	earlier.Override("OUT_OF_SERVICE")
	n.Kill()
	c.etcd[0].Kill()

	n.Launch().WaitHealthy()
	n.WaitLog("cannot use etcd")
	wantStatus(t, "readiness", n.Get("/readyz"), http.StatusServiceUnavailable)
	wantStatus(t, "a read", n.Get("/eureka/apps"), http.StatusServiceUnavailable)
	wantStatus(t, "a heartbeat for a lease that may be in etcd", earlier.Renew(), http.StatusServiceUnavailable)
	meanwhile := n.Eureka().Register(brief("meanwhile"))

	c.etcd[0].Launch()
	n.WaitReady()
	want := statuses{earlier.ID: "OUT_OF_SERVICE", meanwhile.ID: "UP"}
	harness.Must(t, want.on(n)())
	harness.Eventually(t, want.on(c.add(1).nodes...))
	harness.WantNoLeaseLost(t, earlier, meanwhile)
}

func TestWhatCameAndWentDuringAnOutageReachesNoOtherNode(t *testing.T) {
	c := startCluster(t, 2)
	away := c.nodes[0]
	away.loseEtcd()
	dies, lives := away.Eureka().Register(brief("dies")), away.Eureka().Register(brief("lives"))
	dies.Pause()
	harness.Consistently(t, 16*time.Second, allUp(dies, lives).on(away)) // long enough for the node to start over

	away.heal()
	harness.Eventually(t, func() error { return c.nodes[1].Eureka().HasStatus(lives.ID, "UP") })
	harness.Must(t, allUp(lives).on(c.nodes...)())
}

func TestAFrozenNodeEvictsNothingAliveWhenItResumes(t *testing.T) {
	c := startCluster(t, 2)
	frozen, leases := c.nodes[0], registerBrief(c.nodes[1].Eureka(), "orders", 5)
	harness.Consistently(t, duration, allUp(leases...).on(frozen))
	frozen.Freeze()
	harness.Consistently(t, duration+2*interval, allUp(leases...).on(c.nodes[1]))
	frozen.Resume()
	harness.Consistently(t, duration, allUp(leases...).on(c.nodes...))
	harness.WantNoLeaseLost(t, leases...)
}

func TestAWatcherCatchesUpAfterWhatItMissedIsCompacted(t *testing.T) {
	c := startCluster(t, 2)
	away, eureka, client := c.nodes[0], c.nodes[1].Eureka(), c.client()
	drained, cancelled := eureka.Register(lasting("drained")), eureka.Register(lasting("cancelled"))
	harness.Must(t, allUp(drained, cancelled).on(away)())

	away.links((*harness.Relay).Cut)
	drained.Override("OUT_OF_SERVICE")
	cancelled.Cancel()
	added := eureka.Register(lasting("added"))
	head, err := client.Get(t.Context(), "/rollcall/v1/head")
	harness.Must(t, err)
	_, err = client.Compact(t.Context(), head.Header.Revision)
	harness.Must(t, err)

	away.heal()
	harness.Eventually(t, statuses{drained.ID: "OUT_OF_SERVICE", added.ID: "UP"}.on(c.nodes...))
}

package etcd_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// wantEvictedOnTime stops a lease's heartbeats, and wants it gone from the nodes within 2 s of its deadline.
func wantEvictedOnTime(t *testing.T, lease *harness.Lease, nodes ...*node) {
	t.Helper()
	earliest, latest := lease.Pause()
	for _, n := range nodes {
		var lastSeen time.Time
		harness.Eventually(t, func() error {
			asked := time.Now()
			err := n.Eureka().HasStatus(lease.ID, harness.Absent)
			if err != nil {
				lastSeen = asked
			}
			return err
		})
		if early := time.Until(earliest); early > 0 {
			t.Errorf("%s was evicted %v early", lease.ID, early)
		}
		if late := lastSeen.Sub(latest); late > 2*time.Second {
			t.Errorf("%s was still listed %v after its deadline", lease.ID, late)
		} else if !lastSeen.IsZero() {
			t.Logf("%s was last listed %v after its deadline", lease.ID, late)
		}
	}
}

func TestHeartbeatsBehindABalancerKeepLeasesWithoutAWriteEach(t *testing.T) {
	c := startCluster(t, 3)
	// Among this many, some always go a whole duration without a heartbeat at any one node.
	leases := registerBrief(c.balancer(), "orders", 100)

	began, before := time.Now(), c.etcd[0].Metric("etcd_mvcc_put_total")
	harness.Consistently(t, duration+interval, allUp(leases...).on(c.nodes[0]))
	puts := c.etcd[0].Metric("etcd_mvcc_put_total") - before
	if limit := 3 * (2*time.Since(began).Seconds() + 1); puts > limit {
		t.Errorf("etcd took %v writes, want two a second from each node: at most %.0f", puts, limit)
	}

	wantEvictedOnTime(t, leases[0], c.nodes...)
	harness.WantNoLeaseLost(t, leases[1:]...)
}

func TestANodesDeathEvictsNothingAliveAndDelaysEvictionByOneDuration(t *testing.T) {
	c := startCluster(t, 3)
	victim, survivors := c.nodes[0], c.nodes[1:]
	leases := registerBrief(harness.NewEureka(t, victim.EurekaURL(), survivors[0].EurekaURL()), "orders", 10)
	harness.Consistently(t, duration, allUp(leases...).on(survivors[1]))

	_, deadline := leases[0].Pause()
	victim.Kill()
	harness.Eventually(t, allUp(leases[1:]...).on(survivors...))
	if late := time.Since(deadline); late > duration+2*time.Second {
		t.Errorf("the dead instance was evicted %v after its deadline", late)
	}
	harness.WantNoLeaseLost(t, leases[1:]...)
	wantMember(t, survivors[0], victim, "neither reports")
}

func TestANodeThatIsStoppedLeavesAndDelaysNothing(t *testing.T) {
	c := startCluster(t, 2)
	leaver, other := c.nodes[0], c.nodes[1]
	leases := registerBrief(harness.NewEureka(t, leaver.EurekaURL(), other.EurekaURL()), "orders", 2)
	harness.Consistently(t, duration, allUp(leases...).on(other))

	harness.Must(t, leases[0].Renew().OK())
	leases[0].Pause()
	if code := leaver.Stop(); code != 0 {
		t.Fatalf("the node exited with %d", code)
	}
	wantEvictedOnTime(t, leases[0], other)
	harness.WantNoLeaseLost(t, leases[1])
	if v, err := other.view(); err != nil || len(v.Members) > 0 {
		t.Errorf("the other node still lists %v (%v)", v.Members, err)
	}
}

func wantMember(t *testing.T, asked, member *node, problem string) {
	t.Helper()
	harness.Eventually(t, func() error {
		v, err := asked.view()
		for _, listed := range v.Members {
			if listed.URL == "http://"+member.fromOthers.Addr && strings.Contains(listed.Problem, problem) {
				return nil
			}
		}
		return errors.Join(err, fmt.Errorf("no member has the problem %q: %+v", problem, v.Members))
	})
}

func TestTheFleetHearsThroughANodeThatHasLostEtcd(t *testing.T) {
	c := startCluster(t, 3)
	cutOff, others := c.nodes[0], c.nodes[1:]
	here, elsewhere := registerBrief(cutOff.Eureka(), "here", 3), registerBrief(others[0].Eureka(), "elsewhere", 3)
	all := slices.Concat(here, elsewhere)
	harness.Must(t, allUp(all...).on(c.nodes...)())

	cutOff.loseEtcd()
	harness.Consistently(t, 2*duration, allUp(all...).on(c.nodes...))
	wantMember(t, others[0], cutOff, "cut off from etcd")
	wantEvictedOnTime(t, here[0], others...)
	// It cannot know whether some node that it has never heard of is renewing that one.
	harness.Must(t, allUp(all...).on(cutOff)())

	cutOff.heal()
	harness.Eventually(t, allUp(all[1:]...).on(c.nodes...))
	harness.WantNoLeaseLost(t, all[1:]...)
}

func TestWhatOnlyACutOffNodeWasHearingComesBackWithIt(t *testing.T) {
	c := startCluster(t, 2)
	island, mainland := c.nodes[0], c.nodes[1]
	leases := registerBrief(island.Eureka(), "orders", 4)
	drainedBefore, drainedDuring, changed, dead := leases[0], leases[1], leases[2], leases[3]
	drainedBefore.Override("OUT_OF_SERVICE")
	changed.Override("OUT_OF_SERVICE")

	island.fromOthers.Cut()
	island.links((*harness.Relay).Cut)
	dead.Pause()
	harness.Must(t, drain(mainland.Eureka(), drainedDuring.Instance).OK())
	harness.Eventually(t, statuses{}.on(mainland))
	changed.SetStatus("UP")

	island.heal()
	want := statuses{drainedBefore.ID: "OUT_OF_SERVICE", drainedDuring.ID: "OUT_OF_SERVICE", changed.ID: "OUT_OF_SERVICE"}
	harness.Eventually(t, want.on(c.nodes...))
	harness.Consistently(t, duration+interval, want.on(c.nodes...))
	harness.WantNoLeaseLost(t, drainedBefore, drainedDuring, changed)
}

//go:build interop

package cluster_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

// Rollcall joins two Java nodes, and ends as the only server.
func TestJoinsAndReplacesAJavaCluster(t *testing.T) {
	t.Parallel()
	// Every client here renews each second, and Java counts on it.
	preserving := []string{
		"eureka.server.enable-self-preservation=true",
		"eureka.server.expected-client-renewal-interval-seconds=1",
		"eureka.instance.lease-renewal-interval-in-seconds=1",
	}
	javas := []*programs.EurekaServer{newJava(t, preserving...), newJava(t, preserving...)}
	rollcall := harness.NewServer(t)
	urls := []string{javas[0].EurekaURL(), javas[1].EurekaURL(), rollcall.EurekaURL()}
	rollcall.Args = []string{"--peer", strings.Join(urls, ",")}
	for _, java := range javas {
		java.SetPeers(urls...)
		java.Launch()
	}
	for _, java := range javas {
		java.WaitReady()
	}
	all := servers{javas[0].Eureka(), javas[1].Eureka(), rollcall.Eureka()}
	failover := harness.NewEureka(t, urls...)

	old := failover.Register(beating(t, "old"))
	all[:2].await(t, old.ID, "UP")
	old.Override(drained)
	all[:2].await(t, old.ID, drained)
	rollcall.Start()
	harness.Must(t, all.haveStatus(old.ID, drained))

	// Most of the fleet renews at Rollcall, so Java's threshold is met only if those heartbeats reach it.
	var leases []*harness.Lease
	for range 30 {
		leases = append(leases, rollcall.Eureka().Register(beating(t, "crowd")))
	}
	crowded := time.Now()

	// A client shuffles the servers of a zone, and tries its own zone first.
	atJava := programs.NewSpringService(t, programs.SpringOptions{Name: "at-java", EurekaURL: rollcall.EurekaURL(), Properties: []string{
		"eureka.client.availability-zones.us-east-1=java,defaultZone",
		"eureka.client.serviceUrl.java=" + strings.Join(urls[:2], ","),
	}})
	atRollcall := programs.NewSpringService(t, programs.SpringOptions{Name: "at-rollcall", EurekaURL: rollcall.EurekaURL()})
	atJava.Launch()
	atRollcall.Launch()
	atJava.WaitReady()
	atRollcall.WaitReady()
	for _, call := range []harness.Request{atJava.Call(programs.RestClient, "at-rollcall", "/"), atRollcall.Call(programs.RestClient, "at-java", "/")} {
		harness.Eventually(t, func() error { return call.Send().OK() })
	}
	rollcall.WaitLog(`:at-java:` + strings.TrimPrefix(atJava.Addr, "127.0.0.1:") + `","status":"UP","source":"peer"`)

	for _, pair := range [][2]int{{0, 0}, {0, 2}, {2, 1}, {2, 2}} {
		t.Logf("registering at node %d, operating at node %d", pair[0], pair[1])
		all.exchangeWrites(t, all[pair[0]], all[pair[1]])
	}

	// Java counts renewals by the minute, and expires nothing until a whole one has met its threshold.
	// An instance that dies thus shows that Java is judging leases, and is not in self-preservation.
	dead := rollcall.Eureka().Register(beating(t, "dead"))
	all.await(t, dead.ID, "UP")
	dead.Pause()
	crowdIsListed := func() (err error) {
		for _, server := range all {
			listed, failed := server.Instances()
			err = errors.Join(err, failed)
			for _, lease := range leases {
				if listed[lease.ID].Status != "UP" {
					err = errors.Join(err, fmt.Errorf("%s does not list %s as UP", server.URLs[0], lease.ID))
				}
			}
		}
		return err
	}
	harness.Within(t, 3*harness.Patience, func() error {
		harness.Consistently(t, 0, crowdIsListed)
		return all.haveStatus(dead.ID, harness.Absent)
	})
	t.Logf("Java evicted the dead instance %v after the crowd registered", time.Since(crowded).Round(time.Second))
	for _, java := range javas {
		for _, lease := range leases {
			if strings.Contains(java.Log(), "expired lease for CROWD/"+lease.ID) {
				t.Errorf("Java expired %s, which was renewing at Rollcall", lease.ID)
			}
		}
		if !strings.Contains(java.Log(), "expired lease for DEAD/"+dead.ID) {
			t.Errorf("%s did not log the eviction of %s", java.Addr, dead.ID)
		}
	}

	loads := []*harness.Load{
		harness.StartLoad(t, atJava.Call(programs.RestClient, "at-rollcall", "/")),
		harness.StartLoad(t, atRollcall.Call(programs.RestClient, "at-java", "/")),
	}
	for i, java := range javas {
		java.Stop()
		all = all[1:]
		// Once the caller that began at Java has seen a new instance, it is fetching from a node that is left.
		marker := rollcall.Eureka().Register(beating(t, fmt.Sprint("marker", i)))
		harness.Eventually(t, func() error { return atJava.Sees(marker.App, marker.Addr) })
	}
	harness.Consistently(t, old.Duration+time.Second, func() error { return errors.Join(crowdIsListed(), all.haveStatus(old.ID, drained)) })
	for _, load := range loads {
		harness.Must(t, load.Stop().OK())
	}
}

func TestDrainsSurviveRestartsOfEitherKind(t *testing.T) {
	t.Parallel()
	java, rollcall := newJava(t), harness.NewServer(t)
	rollcall.Args = []string{"--peer", java.EurekaURL()}
	java.SetPeers(java.EurekaURL(), rollcall.EurekaURL())
	java.Start()
	rollcall.Start()
	both := servers{java.Eureka(), rollcall.Eureka()}

	long := func(app string) harness.Instance {
		instance := beating(t, app)
		instance.Duration = 2 * time.Minute
		return instance
	}
	atJava, atRollcall := java.Eureka().Register(long("at-java")), rollcall.Eureka().Register(long("at-rollcall"))
	later := java.Eureka().Register(long("later"))
	for _, lease := range []*harness.Lease{atJava, atRollcall} {
		both.await(t, lease.ID, "UP")
		lease.Override(drained)
		both.await(t, lease.ID, drained)
	}

	rollcall.Kill()
	later.Override(drained)
	rollcall.Start()
	for _, lease := range []*harness.Lease{atJava, atRollcall, later} {
		harness.Must(t, both.haveStatus(lease.ID, drained))
	}

	// Java copies only UP instances when it starts, so it learns of these from their clients and from Rollcall.
	java.Kill()
	java.Start()
	for _, lease := range []*harness.Lease{atJava, atRollcall, later} {
		both.await(t, lease.ID, drained)
	}
}

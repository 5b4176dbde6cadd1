package rollout_test

import (
	"context"
	"fmt"
	"maps"
	"math"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/rollout"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// node is a registry, a catalog and a controller, for the service orders. An instance's port says its version.
type node struct {
	*rollout.Controller
	t       *testing.T
	reg     *registry.Registry
	catalog *catalog.Catalog

	mu    sync.Mutex
	calls map[string]traffic.Counts
}

func newNode(t *testing.T, settings policy.Settings) *node {
	p, _ := policy.Combine(policy.File{Services: map[string]policy.Service{"orders": {Settings: settings, Rollout: &policy.Rollout{}}}})
	n := &node{t: t, reg: registry.New(registry.Options{}), calls: map[string]traffic.Counts{}}
	n.catalog = catalog.New(catalog.Options{Policy: p}, n.reg)
	n.Controller = rollout.New(rollout.Options{
		Policy: p, Catalog: n.catalog, Decisions: n.reg.Decisions(), Ready: func() error { return nil }, Now: time.Now, Log: zap.NewNop(),
		Totals: func(context.Context, string) (traffic.Totals, error) {
			n.mu.Lock()
			defer n.mu.Unlock()
			return traffic.Totals{Runs: map[string]traffic.Split{"": {ByVersion: maps.Clone(n.calls)}}}, nil
		},
	})
	var running sync.WaitGroup
	running.Go(func() { n.catalog.Run(t.Context()) })
	running.Go(func() { n.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return n
}

// withOld runs a test on a node that has had instances of v1 for a while.
func withOld(t *testing.T, instances int, test func(*node)) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, policy.Settings{})
		n.start(1, 0, instances)
		pass(2 * time.Second)
		test(n)
	})
}

func pass(period time.Duration) {
	time.Sleep(period)
	synctest.Wait()
}

func keyOf(version, i int) registry.Key {
	return registry.NewKey("orders", fmt.Sprint(version, "-", i))
}

func (n *node) start(version, from, to int, zone ...string) {
	time.Sleep(time.Millisecond)
	for i := from; i < to; i++ {
		instance := &registry.Instance{
			Key: keyOf(version, i), IPAddr: fmt.Sprint("127.0.1.", i+1), Status: registry.Up, Port: registry.Port{Number: version, Enabled: true},
		}
		instance.Metadata = instance.Metadata.With(map[string]string{"version": fmt.Sprint("v", version), "zone": strings.Join(zone, "")})
		n.must(n.reg.Register(n.t.Context(), instance, "", registry.Origin{}))
	}
}

func (n *node) stop(version, from, to int) {
	for i := from; i < to; i++ {
		n.must(n.reg.Cancel(n.t.Context(), keyOf(version, i), registry.Origin{}))
	}
}

func (n *node) must(err error) {
	if n.t.Helper(); err != nil {
		n.t.Fatal(err)
	}
}

// serve reports 100 calls a second to v1 and to another version, of which some fail.
func (n *node) serve(period time.Duration, version string, failing uint64) {
	n.report(period, version, 100-failing, failing)
}

func (n *node) report(period time.Duration, version string, succeeding, failing uint64) {
	for range period / time.Second {
		n.mu.Lock()
		old, fresh := n.calls["v1"], n.calls[version]
		old.Succeeded, fresh.Succeeded = old.Succeeded+100, fresh.Succeeded+succeeding
		old.Latency[0], fresh.Latency[0] = old.Succeeded, fresh.Succeeded
		fresh.FailedAttempts[traffic.Application] += failing
		n.calls["v1"], n.calls[version] = old, fresh
		n.mu.Unlock()
		pass(time.Second)
	}
}

func (n *node) overrule(action rollout.Action) error {
	_, err := n.Overrule(n.t.Context(), "orders", action, nil, "ann")
	return err
}

func (n *node) is(verdict string, reason ...string) {
	n.t.Helper()
	status, err := n.Status("Orders")
	n.must(err)
	if got := status.Subject() + " " + status.Verdict; got != verdict || !strings.Contains(status.Reason, strings.Join(reason, "")) {
		n.t.Fatalf("got %q: %s\nwant %q: %s", got, status.Reason, verdict, reason)
	}
}

// splits checks the percentages of v1, v2 and so on in what Envoy and gRPC are sent. A version at 0 must be absent.
func (n *node) splits(want ...float64) {
	n.t.Helper()
	for _, agent := range []string{"envoy", "gRPC Go"} {
		n.splitsFor(&corev3.Node{Id: "a", UserAgentName: agent}, want...)
	}
}

func (n *node) splitsFor(proxy *corev3.Node, want ...float64) {
	n.t.Helper()
	view, err := n.catalog.Open(proxy)
	n.must(err)
	defer view.Close()
	var assignment endpointv3.ClusterLoadAssignment
	n.must(view.Get(snapshot.Ref{Type: snapshot.Endpoints, Name: "orders"}).Body.UnmarshalTo(&assignment))
	got, total := make([]float64, len(want)), 0.0
	for _, locality := range assignment.Endpoints {
		var sum float64
		for _, endpoint := range locality.LbEndpoints {
			sum += float64(max(endpoint.GetLoadBalancingWeight().GetValue(), 1))
		}
		for _, endpoint := range locality.LbEndpoints {
			weight := float64(max(endpoint.GetLoadBalancingWeight().GetValue(), 1))
			if locality.LoadBalancingWeight != nil {
				weight *= float64(locality.LoadBalancingWeight.Value) / sum
			}
			if locality.Priority == 0 {
				got[endpoint.GetEndpoint().Address.GetSocketAddress().GetPortValue()-1] += weight
				total += weight
			}
		}
	}
	for i := range got {
		if share := 100 * got[i] / total; math.Abs(share-want[i]) > 0.1 || want[i] == 0 && share > 0 {
			n.t.Fatalf("%s sends v%d %.2f%%, want %v", proxy.UserAgentName, i+1, share, want)
		}
	}
}

func TestAGoodVersionStepsUpOnlyWithTimeAndCalls(t *testing.T) {
	withOld(t, 2, func(n *node) {
		n.is("v1 steady")
		n.start(2, 0, 6)
		n.splits(95, 5) // before the controller has seen it
		n.is("v2 step 1 of 3")
		if direct, _ := n.catalog.Endpoints("orders"); len(direct) != 2 {
			t.Errorf("DNS has %d endpoints, want the old two", len(direct))
		}
		pass(time.Hour)
		n.is("v2 step 1 of 3, waiting for traffic", "Too little traffic")
		n.serve(3*time.Second, "v2", 0)
		n.is("v2 step 1 of 3", "latency has yet to be compared")
		n.serve(time.Minute, "v2", 0)
		n.splits(75, 25)
		n.serve(4*time.Minute, "v2", 0)
		n.is("v2 step 2 of 3", "No worse so far")
		n.serve(2*time.Minute, "v2", 0)
		n.splits(50, 50)
		n.serve(5*time.Minute, "v2", 0)
		n.is("v2 promoted")
		n.splits(0, 100)
	})
}

func TestTheFirstPushIsRightWithNothingDecidedAndUnderEveryBalancing(t *testing.T) {
	for _, balancing := range []string{policy.LeastRequest, policy.RoundRobin, policy.Random, policy.Hash} {
		synctest.Test(t, func(t *testing.T) {
			n := newNode(t, policy.Settings{Balancing: balancing, Hash: &policy.RequestKey{Header: "X-User"}})
			n.start(1, 0, 3)
			n.start(2, 0, 1)
			n.splits(95, 5)
		})
	}
}

func TestVersionsThatRanBeforeRolloutsBeganAreAllStable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		n := newNode(t, policy.Settings{})
		n.start(1, 0, 1)
		n.start(2, 0, 9)
		n.BeforeServing()
		n.splits(10, 90)
		pass(time.Minute)
		n.is("v1, v2 steady")
	})
}

func TestABadVersionStaysOutUntilAnOperatorSaysOtherwise(t *testing.T) {
	withOld(t, 2, func(n *node) {
		n.start(2, 0, 1)
		pass(2 * time.Second)
		n.serve(time.Second, "v2", 100)
		n.is("v2 rolled back", "v2 failed 100 of 100 calls (the application's own 5xx), and v1 failed 0 of 100.")
		n.splits(100, 0)
		n.stop(2, 0, 1)
		pass(time.Hour)
		n.start(2, 0, 2)
		n.splits(100, 0)

		n.must(n.overrule(rollout.Retry))
		n.splits(95, 5)
		n.must(n.overrule(rollout.Abort))
		n.is("v2 rolled back", "Aborted by ann.")
		n.must(n.overrule(rollout.Promote))
		n.splits(0, 100)
		n.must(n.overrule(rollout.Abort))
		n.splits(100, 0)
	})
}

func TestSharesFollowCapacityThroughARollingDeploy(t *testing.T) {
	withOld(t, 10, func(n *node) {
		for i, want := range []float64{5, 5, 5, 10, 25, 40, 55, 70, 85, 100} {
			n.stop(1, i, i+1)
			pass(2 * time.Second)
			n.start(2, i, i+1)
			pass(2 * time.Second)
			n.splits(100-want, want)
		}
		n.is("v2 step 1 of 3", "nothing to compare")
		pass(time.Minute)
		n.is("v2 took over unjudged")
		if n.overrule(rollout.Abort) == nil {
			t.Error("went back to a version that has no instance")
		}
	})
}

func TestNeitherARollbackNorAPromotionCrushesWhatIsLeft(t *testing.T) {
	withOld(t, 10, func(n *node) {
		n.start(2, 0, 1)
		pass(2 * time.Second)
		n.must(n.overrule(rollout.Promote))
		n.splits(85, 15)
		n.must(n.overrule(rollout.Abort))
		n.start(2, 1, 10)
		n.stop(1, 0, 5)
		n.splits(100, 0)
		n.stop(1, 5, 8)
		n.splits(40, 60)
		n.is("v2 rolled back", "still gets 60% of calls")
		n.stop(1, 8, 10)
		n.splits(0, 100)
	})
}

func TestAThirdVersionTakesOverTheTrialAtTheFirstStep(t *testing.T) {
	withOld(t, 2, func(n *node) {
		n.start(2, 0, 2)
		n.serve(6*time.Minute, "v2", 0)
		n.splits(75, 25)
		waited := make(chan error)
		go func() {
			_, _, err := rollout.Wait(n.t.Context(), nil, func(context.Context) (rollout.Status, error) { return n.Status("orders") }, func(string) {})
			waited <- err
		}()
		n.start(3, 0, 2)
		n.splits(95, 0, 5)
		if err := <-waited; err == nil || err.Error() != "v2 was replaced by v3" {
			t.Errorf("the wait for v2 ended with %v", err)
		}
		pass(2 * time.Second)
		n.serve(time.Second, "v3", 100)
		n.is("v3 rolled back")
		n.splits(100, 0, 0)
	})
}

func TestAZoneWithOnlyTheNewVersionGivesItNoMore(t *testing.T) {
	withOld(t, 2, func(n *node) {
		n.start(2, 0, 2, "east")
		n.splitsFor(&corev3.Node{Id: "a", Locality: &corev3.Locality{Zone: "east"}}, 95, 5)
	})
}

func TestARollbackBeatsALaterPromotionOnAnotherNode(t *testing.T) {
	withOld(t, 2, func(a *node) {
		b := newNode(a.t, policy.Settings{})
		b.start(1, 0, 2)
		a.start(2, 0, 2)
		b.start(2, 0, 2)
		a.serve(5*time.Second, "v2", 100)
		b.must(b.overrule(rollout.Promote))
		_, err := b.reg.Decisions().Adopt(a.reg.Decisions().List("")...)
		b.must(err)
		synctest.Wait()
		b.is("v2 rolled back")
		b.splits(100, 0)
	})
}

func TestAProxysReportMovesNoShare(t *testing.T) {
	withOld(t, 4, func(n *node) {
		n.start(2, 0, 4)
		pass(2 * time.Second)
		for i := range 3 {
			stable := netip.MustParseAddrPort(fmt.Sprintf("127.0.1.%d:1", i+1))
			if !n.catalog.Suspect(catalog.Evidence{Cluster: "orders", Endpoint: stable, Suspicion: snapshot.Unreachable}) {
				n.t.Fatal("the report was not heeded")
			}
		}
		n.splits(95, 5)
		n.must(n.overrule(rollout.Abort))
		n.splits(100, 0)
	})
}

// await says how a wait ends that begins now, if a deploy follows it.
func (n *node) await(version *string, deploy func()) string {
	ctx, cancel := context.WithTimeout(n.t.Context(), time.Hour)
	defer cancel()
	ended := make(chan string, 1)
	go func() {
		last, _, err := rollout.Wait(ctx, version, func(context.Context) (rollout.Status, error) { return n.Status("orders") }, func(string) {})
		ended <- fmt.Sprint(last.Subject(), " ", last.Verdict, ": ", err)
	}()
	pass(5 * time.Second)
	deploy()
	return <-ended
}

func TestAWaitDoesNotGiveAnEarlierDeploysResult(t *testing.T) {
	withOld(t, 2, func(n *node) {
		deploy := func(version int, action rollout.Action) func() {
			return func() {
				n.start(version, 0, 2)
				pass(2 * time.Second)
				n.must(n.overrule(action))
			}
		}
		want := func(got, want string) {
			if n.t.Helper(); got != want {
				n.t.Fatalf("the wait ended with %q, want %q", got, want)
			}
		}
		want(n.await(nil, deploy(2, rollout.Promote)), "v2 promoted: <nil>")
		want(n.await(nil, func() {}), "v2 promoted: <nil>")
		n.stop(1, 0, 2)
		want(n.await(nil, deploy(3, rollout.Abort)), "v3 rolled back: v3 was rolled back")
		n.stop(3, 0, 2)
		want(n.await(new("v3"), func() {}), "v3 rolled back: v3 was rolled back")
		pass(2 * time.Minute)
		want(n.await(nil, deploy(4, rollout.Promote)), "v4 promoted: <nil>")

		n.start(5, 0, 2)
		want(n.await(new("v5"), func() { n.stop(5, 0, 2) }), "v5 rolled back: v5 was rolled back")
		want(n.await(new("v5"), deploy(5, rollout.Promote)), "v5 promoted: <nil>")
	})
}

func TestWhenDecisionsAreFullRolloutsGoOnAndNewOnesSayWhyNot(t *testing.T) {
	fill := func(n *node) {
		for i, size := 0, 1<<15; size > 0; i++ {
			filler := registry.Decision{Name: fmt.Sprint("rollout/", i), Value: []byte(strings.Repeat("1", size))}
			if n.reg.Decisions().Decide(n.t.Context(), filler) != nil {
				size /= 2
			}
		}
	}
	withOld(t, 2, func(n *node) {
		fill(n)
		n.start(2, 0, 1)
		pass(2 * time.Second)
		n.serve(time.Second, "v2", 100)
		n.splits(100, 0)
		n.must(n.reg.Decisions().Decide(n.t.Context(), registry.Decision{Name: "identity/root/1", Value: []byte("1")}))

		late := newNode(n.t, policy.Settings{})
		fill(late)
		late.start(1, 0, 2)
		pass(2 * time.Second)
		late.is("v1 not judged", "have filled their 3 MiB")
	})
}

func TestAVersionThatProxiesKeepAwayFromPassesNoStepAndIsRolledBack(t *testing.T) {
	withOld(t, 2, func(n *node) {
		n.start(2, 0, 2)
		n.serve(2*time.Minute, "v2", 0)
		n.report(time.Second, "v2", 0, 2)
		n.report(40*time.Second, "v2", 0, 0) // a restart
		n.serve(time.Minute, "v2", 0)
		n.report(5*time.Minute, "v2", 0, 0)
		n.is("v2 step 1 of 3", "v2 has answered none of the last")
		n.report(time.Second, "v2", 0, 2)
		n.report(61*time.Second, "v2", 0, 0)
		n.is("v2 rolled back", "It failed 2 calls")
	})
}

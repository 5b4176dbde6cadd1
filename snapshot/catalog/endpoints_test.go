package catalog_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

func TestAnInstanceThatCannotBeAnEndpointSaysWhyAndHarmsNoOther(t *testing.T) {
	withIP := func(ip string) func(*registry.Instance) { return func(i *registry.Instance) { i.IPAddr = ip } }
	for reason, spoil := range map[string]func(*registry.Instance){
		"its status is STARTING":                func(i *registry.Instance) { i.Status = registry.Starting },
		"neither its port nor its secure port":  func(i *registry.Instance) { i.Port.Enabled = false },
		"its port, 0,":                          func(i *registry.Instance) { i.SecurePort.Enabled = true },
		"its port, 65616,":                      func(i *registry.Instance) { i.Port.Number = 65616 },
		"a service's name must be":              func(i *registry.Instance) { i.VIPAddress = "or*ders" },
		"its ipAddr is empty":                   withIP(""),
		"neither an IP address nor a host name": withIP("10.0.0"),
		"unknown.test has no address":           withIP("unknown.test"),
		"0.0.0.0 is an unspecified":             withIP("0.0.0.0"),
		"169.254.1.1 is a link-local":           withIP("169.254.1.1"),
		"169.254.1.2 is a link-local":           withIP("link-local.test"),
		"224.0.0.1 is a multicast":              withIP("224.0.0.1"),
		"127.0.0.1 is a loopback address":       withIP("::ffff:127.0.0.1"),
		"127.0.0.2 is a loopback address":       withIP("loopback.test"),
		"10.0.0.1:80, is also that of good":     withIP("::ffff:10.0.0.1"),
	} {
		t.Run(reason, func(t *testing.T) {
			f := newFixture(t, "").run()
			f.dns.Store("link-local.test", "169.254.1.2")
			f.dns.Store("loopback.test", "127.0.0.2")
			bad := instance("orders", "bad", "10.0.0.2")
			spoil(bad)
			f.register(bad, instance("orders", "good", "10.0.0.1"))

			f.open(sidecarNode).wantIPs("orders", "10.0.0.1")
			f.open(grpcNode).wantIPs("orders", "10.0.0.1")
			if got := f.ExplainInstance(bad.Key); len(got) != 1 || got[0].Routed() || !strings.Contains(got[0].Reason, reason) {
				t.Errorf("placements are %+v", got)
			}
		})
	}
}

func TestExplainGivesEndpointsAndEffectivePolicy(t *testing.T) {
	f := newFixture(t, "services: {orders: {balancing: random, subsets: {canary: {version: v2}}}}")
	f.register(instance("orders", "a", "10.0.0.1", "version=v2", "zone=EU", "weight=3", "gRPC.port=90"))
	report, found := f.Explain("ORDERS")
	if !found || report.Policy.Balancing != "random" || *report.Policy.Timeouts.Connect != time.Second || len(report.Placements) != 1 {
		t.Fatalf("report is %+v", report)
	}
	if p := report.Placements[0]; p.Address.String() != "10.0.0.1:80" || p.GRPCPort != 90 || p.Zone != "eu" || p.Weight != 3 || p.Subsets[0] != "canary" {
		t.Errorf("placement is %+v", p)
	}
	if _, found := f.Explain("billing"); found {
		t.Error("found a service that does not exist")
	}
}

// wait lets time pass while the instances renew.
func (f *fixture) wait(d time.Duration, renewing ...*registry.Instance) {
	for range d / time.Second {
		time.Sleep(time.Second)
		for _, i := range renewing {
			f.reg.Renew(i.Key, fromAfar)
		}
	}
	synctest.Wait()
}

const untilSilent = 46 * time.Second

// restarted returns a fixture with the same records and no memory of heartbeats.
func (f *fixture) restarted() *fixture {
	next := newFixture(f.tb, "").run()
	for _, state := range f.reg.States() {
		record := state.Record
		next.reg.Apply(record, registry.Origin{Source: registry.FromStore})
	}
	synctest.Wait()
	return next
}

func TestALaterRegistrationTakesAnAddressAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "").run()
		old, next := instance("orders", "a", "10.0.0.1"), instance("billing", "b", "10.0.0.1")
		f.register(old)
		f.wait(5*time.Second, old)
		p := f.open(sidecarNode, eds("orders"))
		p.wantIPs("orders", "10.0.0.1")

		f.register(next)
		if synctest.Wait(); len(p.news()) == 0 {
			t.Error("the proxy was not told")
		}
		for _, p := range []*proxy{p, f.restarted().open(sidecarNode)} {
			p.wantIPs("orders", "")
			p.wantIPs("billing", "10.0.0.1")
		}
	})
}

func TestAnAddressThatCannotBeAnEndpointDisplacesNobody(t *testing.T) {
	f := newFixture(t, "")
	must(t, f.reg.Register(t.Context(), instance("orders", "a", "127.0.0.1"), "", registry.Origin{Addr: "127.0.0.1"}))
	named, sameName := instance("search", "a", "10.0.0.1"), instance("carts", "a", "10.0.0.2")
	named.HostName, sameName.HostName = "localhost", "localhost"
	f.register(instance("billing", "b", "127.0.0.1"), named, sameName)
	p := f.open(sidecarNode)
	p.wantIPs("orders", "127.0.0.1")
	p.wantIPs("search", "10.0.0.1")
}

func TestACrowdAtOneAddressLeavesItToTheLatest(t *testing.T) {
	f := newFixture(t, "")
	p := f.open(sidecarNode)
	for n := range 40 {
		f.register(instance(fmt.Sprint("app-", n), "a", "10.0.0.1"))
	}
	for n := 39; n > 0; n-- {
		f.Settle()
		p.wantIPs(fmt.Sprint("app-", n), "10.0.0.1")
		p.wantIPs(fmt.Sprint("app-", n-1), "")
		f.cancel(fmt.Sprint("app-", n), "a")
		f.Settle()
		f.reg.Renew(registry.NewKey(fmt.Sprint("app-", n-1), "a"), fromAfar)
	}
}

func TestTwoAppsInOneProcessKeepTheirAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "").run()
		first, second := instance("orders", "a", "10.0.0.1"), instance("billing", "b", "10.0.0.1")
		wantBoth := func(f *fixture) {
			t.Helper()
			p := f.open(sidecarNode)
			p.wantIPs("orders", "10.0.0.1")
			p.wantIPs("billing", "10.0.0.1")
		}
		f.register(first, second)
		f.wait(time.Second, first)
		wantBoth(f)
		wantBoth(f.restarted())
		for _, again := range []*registry.Instance{second, first} {
			f.register(again)
			wantBoth(f)
		}
		f.wait(20*time.Second, second)
		for range 60 {
			f.wait(time.Second)
			wantBoth(f)
		}
	})
}

func TestARoutedSubsetWithNoEndpointIsCounted(t *testing.T) {
	f := newFixture(t, "services: {orders: {subsets: {stable: {version: v1}, canary: {version: v2}, idle: {version: v3}}, routes: [{split: {stable: 90, canary: 10, idle: 0}}]}}")
	for _, step := range []struct{ version, want string }{{"v0", "[canary stable]"}, {"v2", "[stable]"}, {"v1", "[canary]"}} {
		f.register(instance("orders", "a", "10.0.0.1", "version="+step.version))
		if got := fmt.Sprint(f.Census("orders")[0].EmptySubsets); got != step.want {
			t.Errorf("with %s the empty subsets are %s, want %s", step.version, got, step.want)
		}
	}
}

func TestAHostNameKeepsItsLastGoodAddress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "").run()
		f.dns.Store("a.test", "10.0.0.1")
		named, late := instance("orders", "a", "A.test"), instance("orders", "b", "late.test")
		f.register(named, late)
		p := f.open(sidecarNode)
		p.wantIPs("orders", "10.0.0.1")

		f.dns.Delete("a.test")
		f.dns.Store("late.test", "10.0.0.9")
		f.wait(time.Minute, named, late)
		p.wantIPs("orders", "10.0.0.1 10.0.0.9")

		f.dns.Store("a.test", "10.0.0.2")
		f.wait(6*time.Second, named, late)
		p.wantIPs("orders", "10.0.0.2 10.0.0.9")
	})
}

func TestAHostNameKeepsItsAddressThroughARestartWithNoDNS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "").run()
		f.dns.Store("a.test", "10.0.0.1")
		f.dns.Store("b.test", "10.0.0.2")
		f.register(instance("orders", "a", "a.test"), instance("orders", "b", "b.test"))
		f.wait(2 * time.Second)

		hosts := f.Hosts()
		f = f.restarted()
		if err := f.RecallHosts(hosts); err != nil {
			t.Fatal(err)
		}
		p := f.open(sidecarNode)
		p.wantIPs("orders", "10.0.0.1 10.0.0.2")
		f.dns.Store("b.test", "10.0.0.3")
		f.wait(6 * time.Second)
		p.wantIPs("orders", "10.0.0.1 10.0.0.3")
	})
}

func TestAProxyWaitsForHostNamesWhileAnswersKeepComing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "")
		f.slowDNS = 500 * time.Millisecond
		const count = 2000
		for n := range count {
			name := fmt.Sprintf("host-%d.test", n)
			f.dns.Store(name, fmt.Sprintf("10.0.%d.%d", n/250, n%250+1))
			f.register(instance("orders", name, name))
		}
		if got := len(f.run().open(sidecarNode).assignment("orders").Endpoints[0].LbEndpoints); got != count {
			t.Errorf("the first assignment has %d of %d endpoints", got, count)
		}
	})
}

func TestReplicasAgreeOnClustersOnceASpecialInstanceHasLeft(t *testing.T) {
	f := newFixture(t, "defaults: {health-check: {}}")
	special := instance("orders", "b", "10.0.0.2", "gRPC_port=90")
	special.SecurePort, special.SecureHealthCheckURL = registry.Port{Number: 443, Enabled: true}, "https://x/health"
	f.register(instance("orders", "a", "10.0.0.1"))
	versions := func() (all []string) {
		for _, cluster := range f.open(sidecarNode).All(snapshot.Clusters) {
			all = append(all, cluster.Name, cluster.Version)
		}
		return all
	}
	without := versions()
	f.register(special)
	with := versions()
	f.cancel("orders", "b")
	if after := versions(); slices.Equal(with, without) || !slices.Equal(after, without) {
		t.Errorf("clusters were %v, then %v, and are %v", without, with, after)
	}
}

func TestANewPolicyWaitsForItsHostNames(t *testing.T) {
	f := newFixture(t, "").run()
	f.dns.Store("a.test", "10.0.0.2")
	f.dns.Store("static.test", "10.0.0.3")
	i := instance("orders", "a", "10.0.0.1")
	i.HostName = "a.test"
	f.register(i)
	p := f.open(sidecarNode)
	f.SetPolicy(parsePolicy(t, "services: {orders: {address: host-name}, legacy: {endpoints: [{address: 'static.test:80'}]}}"))
	p.wantIPs("orders", "10.0.0.2")
	p.wantIPs("legacy", "10.0.0.3")
}

func TestAnEmptiedServiceKeepsItsClusterForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "services: {named: {}}").run()
		f.register(instance("orders", "a", "10.0.0.1"))
		p := f.open(sidecarNode, cds("*"))
		f.cancel("orders", "a")

		f.wait(catalog.DefaultGrace - time.Second)
		p.wantIPs("orders", "")
		if news := p.news(); len(news) > 0 || !p.InWildcard(cds("orders")) {
			t.Errorf("the cluster went early: %v", news)
		}
		f.wait(10 * time.Second)
		if news := p.news(); len(news) != 1 || p.Get(cds("orders")) != nil || p.Get(cds("named")) == nil {
			t.Errorf("news is %v, and services are %v", news, f.Services())
		}
	})
}

func TestOnlySoManyEmptiedServicesKeepTheirClusters(t *testing.T) {
	f := newFixture(t, "")
	for n := range 10_050 {
		f.register(instance(fmt.Sprint("app-", n), "a", "10.0.0.1"))
		f.cancel(fmt.Sprint("app-", n), "a")
	}
	if kept := len(f.Services()); kept != 10_000 {
		t.Errorf("%d services are kept", kept)
	}
}

func TestARemovedSubsetKeepsItsEndpointsForRoutesThatStillNameIt(t *testing.T) {
	f := newFixture(t, "services: {orders: {subsets: {canary: {version: v2}}}}")
	f.register(instance("orders", "a", "10.0.0.1"), instance("orders", "b", "10.0.0.2", "version=v2"))
	p := f.open(sidecarNode)
	f.SetPolicy(parsePolicy(t, ""))
	p.wantIPs("orders/canary", "10.0.0.2 | 10.0.0.1")
	if p.Get(cds("orders/canary")) != nil {
		t.Error("its cluster is still there")
	}
}

func TestASecureEndpointIsNamedAsItsCertificateUnlessAViewNeedsItsHost(t *testing.T) {
	f := newFixture(t, "defaults: {tls: {server-name: shared.test}}")
	secure := instance("orders", "a", "192.0.2.1")
	secure.HostName, secure.SecurePort = "a.test", registry.Port{Number: 8443, Enabled: true}
	f.register(secure)
	p := f.open(sidecarNode)
	for _, step := range []struct {
		ports []snapshot.ViewPort
		want  string
	}{{nil, "a.test"}, {[]snapshot.ViewPort{{View: "v", Service: "orders", Port: 1}}, "a.test:8443"}, {nil, "a.test"}} {
		f.SetViewPorts(step.ports)
		if got := p.assignment("orders").Endpoints[0].LbEndpoints[0].GetEndpoint().Hostname; got != step.want {
			t.Errorf("with view ports %v the hostname is %q, want %q", step.ports, got, step.want)
		}
	}
}

func TestGRPCGetsNoRepeatedLocalityOrAddress(t *testing.T) {
	f := newFixture(t, "services: {orders: {subsets: {canary: {version: v2}}}}")
	twin := instance("orders", "c", "10.0.0.2", "version=v2", "gRPC_port=80")
	twin.Port.Number = 81
	f.register(instance("orders", "a", "10.0.0.1"), instance("orders", "b", "10.0.0.2", "version=v2"), twin)
	p := f.open(grpcNode)
	p.wantIPs("orders/canary", "10.0.0.2 | 10.0.0.1")
	if tiers := p.assignment("orders/canary").Endpoints; tiers[0].Locality.SubZone == tiers[1].Locality.SubZone {
		t.Errorf("both priorities have the locality %v", tiers[0].Locality)
	}
}

func TestADisplacedInstanceStaysOutWhileItsRivalShutsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "").run()
		alive, unheard := instance("orders", "a", "10.0.0.1"), instance("orders", "b", "10.0.0.2")
		unheard.LeaseDuration = time.Hour
		f.register(alive, unheard)
		f.wait(time.Second)
		f.register(instance("payments", "a", "10.0.0.1"), instance("payments", "b", "10.0.0.2"))
		f.wait(time.Second)
		f.cancel("payments", "a")
		f.cancel("payments", "b")
		f.wait(time.Second)
		p := f.open(sidecarNode)
		p.wantIPs("orders", "")

		f.wait(time.Minute, alive)
		p.wantIPs("orders", "10.0.0.1")
		f.wait(2*time.Minute, alive)
		p.wantIPs("orders", "10.0.0.1 10.0.0.2")
	})
}

package catalog_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/seed"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

func TestAChangeConcernsOnlyItsOwnService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "").run()
		f.register(instance("orders", "a", "10.0.0.1"), instance("billing", "a", "10.0.0.2"))
		p := f.open(sidecarNode, cds("*"), lds("*"), rds("sidecar"), eds("orders"), eds("billing"))
		starting := instance("orders", "c", "10.0.0.4")
		starting.Status = registry.Starting

		for _, step := range []struct {
			name string
			do   func()
			want []snapshot.Ref
		}{
			{"a registration", func() { f.register(instance("orders", "b", "10.0.0.3")) }, []snapshot.Ref{eds("orders")}},
			{"the same again", func() { f.register(instance("orders", "b", "10.0.0.3")) }, nil},
			{"a heartbeat", func() { f.reg.Renew(registry.NewKey("orders", "b"), fromAfar) }, nil},
			{"an instance that is starting", func() { f.register(starting) }, nil},
			{"a cancel", func() { f.cancel("billing", "a") }, []snapshot.Ref{eds("billing")}},
			{"a new service", func() { f.register(instance("new", "a", "10.0.0.5")) }, []snapshot.Ref{cds("new")}},
			{"silence", func() { time.Sleep(untilSilent) }, []snapshot.Ref{eds("orders")}},
			{"expiry", func() { time.Sleep(untilSilent) }, []snapshot.Ref{eds("orders")}},
			{"a change after Stop", func() { p.stop(eds("orders")); f.register(instance("orders", "a", "10.0.0.1")) }, nil},
			{"a new service after Stop", func() { p.stop(cds("*")); f.register(instance("newer", "a", "10.0.0.6")) }, nil},
		} {
			step.do()
			synctest.Wait()
			if got := p.news(); !slices.Equal(got, step.want) {
				t.Errorf("after %s: told of %v, want %v", step.name, got, step.want)
			}
		}
	})
}

func TestAFirstGRPCPortChangesTheRoutesOfAServiceWithPolicy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFixture(t, "services: {orders: {}}").run()
		p := f.open(sidecarNode, rds("sidecar"))
		before := p.Get(rds("sidecar")).Needs
		f.register(instance("orders", "a", "10.0.0.1", "gRPC_port=90"))
		synctest.Wait()
		after := p.Get(rds("sidecar")).Needs
		if news := p.news(); len(news) != 1 || slices.Contains(before, cds("orders+grpc")) || !slices.Contains(after, cds("orders+grpc")) {
			t.Errorf("told of %v; routes led to %v and lead to %v", news, before, after)
		}
	})
}

func TestProxiesOfAClassShareResources(t *testing.T) {
	f := newFixture(t, "")
	f.register(instance("orders", "a", "10.0.0.1"))
	a, b := f.open("{id: a, cluster: one, locality: {zone: x}}"), f.open("{id: b, cluster: two, locality: {zone: y}}")
	for _, ref := range []snapshot.Ref{cds("orders"), eds("orders"), lds("sidecar"), rds("sidecar")} {
		if resource := a.Get(ref); resource == nil || resource != b.Get(ref) {
			t.Errorf("%v is not shared", ref)
		}
	}
}

var (
	somePolicies = []string{
		"",
		"defaults: {health-check: {}, zones: {mode: only}}\ntelemetry: {access-log: {}}",
		"services: {a: {subsets: {x: {v: '1'}}, routes: [{to: x}]}}\nsidecars: {scoped: {services: [a]}}",
		"services: {b: {endpoints: [{address: '10.9.9.9:1'}]}}\ngateways: {edge: {expose: [{service: b, grpc: true}]}}",
		"services: {a: {subsets: {y: {v: '2'}}}}\nsidecars: {scoped: {services: [b], tracing: {collector: c}}}",
	}
	someViewPorts = [][]snapshot.ViewPort{nil, {{View: "v", Service: "a", Port: 1}, {View: "w", Service: "a", Port: 1}}, {{View: "v", Service: "c", Port: 1}}}
	someNodes     = []string{
		sidecarNode, grpcNode, "{cluster: scoped, locality: {zone: z1}}",
		"{cluster: edge, metadata: {rollcall.role: gateway}}", "{metadata: {rollcall.services: on-demand, rollcall.views: w}}",
	}
	someRefs = []snapshot.Ref{
		eds("a"), eds("b"), eds("a/x"), eds("a+grpc"), eds("c"),
		rds("sidecar"), rds("gateway"), rds("view/1"), rds("a"), lds("A:1"), cds("a"), cds("a/x"), cds("b+grpc"),
	}
)

// mirror is a proxy that fetches only what it is told has changed.
type mirror struct {
	*proxy
	named, wildcard map[snapshot.Ref]string
}

func version(resource *snapshot.Resource) string {
	if resource == nil {
		return ""
	}
	return resource.Version
}

func (f *fixture) mirror(node string) mirror {
	m := mirror{f.open(node, append([]snapshot.Ref{cds("*"), lds("*")}, someRefs...)...), map[snapshot.Ref]string{}, map[snapshot.Ref]string{}}
	for _, ref := range someRefs {
		m.named[ref] = version(m.Get(ref))
	}
	for _, resource := range slices.Concat(m.All(snapshot.Clusters), m.All(snapshot.Listeners)) {
		m.wildcard[resource.Ref] = resource.Version
	}
	return m
}

func (m mirror) update() {
	for _, ref := range m.news() {
		if slices.Contains(someRefs, ref) {
			m.named[ref] = version(m.Get(ref))
		}
		if delete(m.wildcard, ref); m.InWildcard(ref) {
			m.wildcard[ref] = version(m.Get(ref))
		}
	}
}

func (f *fixture) changeAtRandom(random *rand.Rand) {
	one := func(values ...string) string { return values[random.IntN(len(values))] }
	i := instance(one("a", "b", "c"), one("1", "2", "3"), one("10.0.0.1", "10.0.0.2", "10.0.0.3", "0.0.0.0"),
		one("v=1", "v=2"), one("zone=z1", "zone=z2", "weight=2", "zone=\xff", "gRPC_port=9"))
	i.VIPAddress, i.Status = one("", "", "a,b"), registry.Status(one("UP", "UP", "UP", "DOWN"))
	i.HealthCheckURL = one("", "http://x:1/a", "http://x:1/b")
	i.SecurePort = registry.Port{Number: 443, Enabled: random.IntN(20) == 0}
	switch random.IntN(10) {
	case 0:
		f.SetPolicy(parsePolicy(f.tb, one(somePolicies...)))
	case 1:
		f.SetViewPorts(someViewPorts[random.IntN(len(someViewPorts))])
	case 2:
		time.Sleep([]time.Duration{20 * time.Second, untilSilent, untilSilent, catalog.DefaultGrace + 2*time.Minute}[random.IntN(4)])
	case 3:
		f.reg.Renew(i.Key, fromAfar)
	case 4:
		if f.reg.Get(i.Key) != nil {
			f.cancel(i.App, i.ID)
		}
	default:
		f.register(i)
	}
}

func TestAProxyThatFollowsTheNewsMissesNothing(t *testing.T) {
	for round := range uint64(3) {
		synctest.Test(t, func(t *testing.T) {
			f, random := newFixture(t, "").run(), seed.Rand(round)
			var mirrors []mirror
			for _, node := range someNodes {
				mirrors = append(mirrors, f.mirror(node))
			}
			for step := range 200 {
				f.changeAtRandom(random)
				synctest.Wait()
				for i, m := range mirrors {
					m.update()
					fresh := f.mirror(someNodes[i])
					if got, want := fmt.Sprint(m.named, m.wildcard), fmt.Sprint(fresh.named, fresh.wildcard); got != want {
						t.Fatalf("round %d, step %d, %s:\n got %s\nwant %s", round, step, someNodes[i], got, want)
					}
					checkValid(t, fresh, snapshot.Reachable(fresh, lds("a")))
					fresh.Close()
				}
				checkCacheAgainstExplain(f, mirrors[0].proxy)
			}
		})
	}
}

func TestWhatIsReadAtOnceHasAllThatItNeeds(t *testing.T) {
	f := newFixture(t, "")
	p := f.open(sidecarNode)
	policies := []*policy.Policy{parsePolicy(t, "services: {a: {subsets: {x: {v: '1'}}, routes: [{to: x}]}}"), parsePolicy(t, "services: {a: {}}")}
	var changing sync.WaitGroup
	defer changing.Wait()
	var done atomic.Bool
	changing.Go(func() {
		defer done.Store(true)
		for i := range 1000 {
			f.SetPolicy(policies[i%2])
		}
	})
	for !done.Load() {
		p.AtOnce(func(source snapshot.Reader) {
			for _, need := range source.Get(rds("sidecar")).Needs {
				if runtime.Gosched(); source.Get(need) == nil {
					t.Fatalf("the routes need %v, which is missing", need)
				}
			}
		})
	}
}

// checkValid applies the API's own rules, and looks for whatever each resource needs.
func checkValid(t *testing.T, view snapshot.Scope, resources []*snapshot.Resource) {
	t.Helper()
	for _, resource := range resources {
		message, err := resource.Body.UnmarshalNew()
		must(t, err)
		must(t, message.(interface{ ValidateAll() error }).ValidateAll())
		for _, need := range resource.Needs {
			if view.Get(need) == nil {
				t.Fatalf("%v needs %v, which does not exist", resource.Ref, need)
			}
		}
	}
}

// checkCacheAgainstExplain relies on Explain choosing endpoints afresh.
func checkCacheAgainstExplain(f *fixture, p *proxy) {
	f.tb.Helper()
	for _, service := range f.Services() {
		report, _ := f.Explain(service)
		var want []string
		for _, placement := range report.Placements {
			if placement.Routed() {
				want = append(want, fmt.Sprint(placement.Address, " ", placement.Zone))
			}
		}
		var got []string
		for _, locality := range p.assignment(service).Endpoints {
			for _, endpoint := range locality.LbEndpoints {
				at := endpoint.GetEndpoint().GetAddress().GetSocketAddress()
				got = append(got, fmt.Sprint(at.Address, ":", at.GetPortValue(), " ", locality.Locality.Zone))
			}
		}
		slices.Sort(want)
		if slices.Sort(got); !slices.Equal(got, want) {
			f.tb.Fatalf("%s has %q, want %q", service, got, want)
		}
	}
}

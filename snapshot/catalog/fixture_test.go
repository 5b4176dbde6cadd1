package catalog_test

import (
	"context"
	"errors"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/bootstrap"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// fixture is a registry and its catalog, with names resolved from a table. Nothing dials.
type fixture struct {
	*catalog.Catalog
	tb  testing.TB
	reg *registry.Registry
	dns sync.Map
	// slowDNS adds to the time that each lookup takes.
	slowDNS time.Duration
}

func newFixture(tb testing.TB, policyText string) *fixture {
	f := &fixture{tb: tb, reg: registry.New(registry.Options{})}
	f.Catalog = catalog.New(catalog.Options{Policy: parsePolicy(tb, policyText), Lookup: f.lookup}, f.reg)
	return f
}

// run lets leases expire and views hear of changes.
func (f *fixture) run() *fixture {
	var running sync.WaitGroup
	running.Go(func() { f.reg.Run(f.tb.Context()) })
	running.Go(func() { f.Run(f.tb.Context()) })
	f.tb.Cleanup(running.Wait)
	return f
}

func (f *fixture) lookup(_ context.Context, name string) ([]netip.Addr, error) {
	time.Sleep(time.Millisecond + f.slowDNS)
	if ip, found := f.dns.Load(name); found {
		return []netip.Addr{netip.MustParseAddr(ip.(string))}, nil
	}
	return nil, errors.New("no such host")
}

func parsePolicy(tb testing.TB, text string) *policy.Policy {
	tb.Helper()
	var file policy.File
	must(tb, yaml.Unmarshal([]byte(text), &file))
	combined, conflicts := policy.Combine(file)
	if problems := append(file.Validate(), conflicts...); len(problems) > 0 {
		tb.Fatal(problems)
	}
	return combined
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// instance is UP on port 80. Its metadata is given as key=value.
func instance(app, id, ip string, metadata ...string) *registry.Instance {
	i := &registry.Instance{
		Key: registry.NewKey(app, id), IPAddr: ip, HostName: ip, Status: registry.Up,
		Port: registry.Port{Number: 80, Enabled: true},
	}
	for _, pair := range metadata {
		key, value, _ := strings.Cut(pair, "=")
		i.Metadata = i.Metadata.With(map[string]string{key: value})
	}
	return i
}

var fromAfar = registry.Origin{Source: registry.FromClient, Addr: "192.0.2.200"}

func (f *fixture) register(instances ...*registry.Instance) {
	f.tb.Helper()
	for _, i := range instances {
		must(f.tb, f.reg.Register(f.tb.Context(), i, "", fromAfar))
	}
}

func (f *fixture) cancel(app, id string) {
	f.tb.Helper()
	must(f.tb, f.reg.Cancel(f.tb.Context(), registry.NewKey(app, id), fromAfar))
}

// proxy is a view that notes what it is told.
type proxy struct {
	snapshot.Scope
	tb      testing.TB
	mu      sync.Mutex
	told    map[snapshot.Ref]bool
	watches map[snapshot.Ref]snapshot.Watch
}

type watcher struct {
	*proxy
	of snapshot.Type
}

func (w watcher) Changed(name string, _ time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.told[snapshot.Ref{Type: w.of, Name: name}] = true
}

const (
	sidecarNode = "{id: a, metadata: {rollcall.role: sidecar}}"
	grpcNode    = "{user_agent_name: gRPC Go}"
)

func (f *fixture) open(node string, watched ...snapshot.Ref) *proxy {
	f.tb.Helper()
	parsed, err := bootstrap.Node([]byte("node: " + node))
	must(f.tb, err)
	p := &proxy{tb: f.tb, told: map[snapshot.Ref]bool{}, watches: map[snapshot.Ref]snapshot.Watch{}}
	p.Scope, err = f.Open(parsed)
	must(f.tb, err)
	for _, ref := range watched {
		p.watch(ref)
	}
	return p
}

func (p *proxy) watch(ref snapshot.Ref) {
	if p.watches[ref] == nil {
		p.watches[ref] = p.Watch(ref, watcher{p, ref.Type})
		p.Use(ref)
	}
}

func (p *proxy) stop(ref snapshot.Ref) {
	p.watches[ref].Stop()
	delete(p.watches, ref)
}

func (p *proxy) Close() {
	for ref := range p.watches {
		p.stop(ref)
	}
	p.Scope.Close()
}

// news returns what the proxy has been told since the last call.
func (p *proxy) news() []snapshot.Ref {
	p.mu.Lock()
	defer p.mu.Unlock()
	defer clear(p.told)
	return slices.Collect(maps.Keys(p.told))
}

func cds(name string) snapshot.Ref { return snapshot.Ref{Type: snapshot.Clusters, Name: name} }
func eds(name string) snapshot.Ref { return snapshot.Ref{Type: snapshot.Endpoints, Name: name} }
func lds(name string) snapshot.Ref { return snapshot.Ref{Type: snapshot.Listeners, Name: name} }
func rds(name string) snapshot.Ref { return snapshot.Ref{Type: snapshot.Routes, Name: name} }

func (p *proxy) assignment(cluster string) *endpointv3.ClusterLoadAssignment {
	p.tb.Helper()
	assignment := &endpointv3.ClusterLoadAssignment{}
	must(p.tb, p.Get(eds(cluster)).Body.UnmarshalTo(assignment))
	return assignment
}

// wantIPs checks a cluster's addresses, written with a space between each and " | " between priorities.
func (p *proxy) wantIPs(cluster, want string) {
	p.tb.Helper()
	assignment := p.assignment(cluster)
	var words []string
	for i, locality := range assignment.Endpoints {
		if i > 0 && locality.Priority != assignment.Endpoints[i-1].Priority {
			words = append(words, "|")
		}
		for _, endpoint := range locality.LbEndpoints {
			words = append(words, endpoint.GetEndpoint().GetAddress().GetSocketAddress().GetAddress())
		}
	}
	if got := strings.Join(words, " "); got != want {
		p.tb.Errorf("%s has %q, want %q", cluster, got, want)
	}
}

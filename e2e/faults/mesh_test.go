// Package faults checks, through a real Envoy, what callers notice when instances go bad in each way that they can.
package faults

import (
	"fmt"
	"net/http"
	"regexp"
	"sync"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

type metadata = map[string]string

// mesh is a server and a sidecar in the zone "near". A test's cases share them, each with a service of its own.
type mesh struct {
	server *harness.Server
	envoy  *harness.Envoy
	// sidecars is nil where callers reach instances directly.
	sidecars *sidecars
}

// path is how callers reach instances.
type path string

const (
	direct  path = "direct"
	inbound path = "through inbound sidecars"
)

// onEachPath runs a test on both at once.
func onEachPath(t *testing.T, test func(*testing.T, path)) {
	together(t, map[string]func(*testing.T){
		string(direct):  func(t *testing.T) { test(t, direct) },
		string(inbound): func(t *testing.T) { test(t, inbound) },
	})
}

func startMesh(t *testing.T, policy string) mesh { return direct.startMesh(t, policy) }

func (p path) startMesh(t *testing.T, policy string) mesh {
	t.Helper()
	m := mesh{server: harness.NewServer(t).WriteConfig(policy).Start()}
	if p == inbound {
		m.sidecars = startSidecars(t, policy)
	}
	m.envoy = m.startCaller(t, harness.EnvoyOptions{Zone: "near", Metadata: harness.Object{}})
	return m
}

// startCaller gives a proxy a certificate, if instances have sidecars. The options must have Metadata.
func (m mesh) startCaller(t *testing.T, options harness.EnvoyOptions) *harness.Envoy {
	t.Helper()
	if options.XDS = []string{m.server.XDSAddr}; m.sidecars != nil {
		options.Metadata["identity.dir"] = m.sidecars.ca.IdentityDir("caller")
	}
	return harness.StartEnvoy(t, options)
}

func (m mesh) register(t *testing.T, instance harness.Instance) *harness.Lease {
	t.Helper()
	if m.sidecars != nil {
		instance = m.sidecars.add(t, instance)
	}
	return harness.NewEureka(t, m.server.EurekaURL()).Register(instance)
}

// together runs all cases at once. They mostly wait, so they need not queue for -parallel.
func together(t *testing.T, cases map[string]func(*testing.T)) {
	var running sync.WaitGroup
	for name, run := range cases {
		running.Go(func() { t.Run(name, run) })
	}
	running.Wait()
}

// add starts a backend for each name, with a lease that stays sound however busy the machine is.
func (m mesh) add(t *testing.T, service string, meta metadata, handler http.HandlerFunc, names ...string) (backends []*harness.Backend) {
	t.Helper()
	for _, name := range names {
		backend := harness.NewBackend(t, name)
		if handler == nil {
			backend.Serve(nil)
		} else {
			backend.Serve(handler)
		}
		m.list(t, service, meta, backend)
		backends = append(backends, backend)
	}
	return backends
}

// addDead registers so many addresses at which connections are refused.
func (m mesh) addDead(t *testing.T, service string, meta metadata, n int) {
	t.Helper()
	var listing sync.WaitGroup
	for range n {
		listing.Go(func() { m.list(t, service, meta, harness.NewBackend(t, "dead")) })
	}
	listing.Wait()
}

func (m mesh) list(t *testing.T, service string, meta metadata, backend *harness.Backend) {
	t.Helper()
	m.register(t, harness.Instance{App: service, Addr: backend.Addr, Metadata: meta})
}

// awaitHosts waits until a proxy's cluster has so many hosts, and so many of them fail their checks.
func awaitHosts(t *testing.T, envoy *harness.Envoy, cluster string, total, failing int) {
	t.Helper()
	harness.Eventually(t, func() error {
		stats, err := envoy.Stats(`^cluster\.` + regexp.QuoteMeta(cluster) + `\.(membership_(total|healthy)|outlier_detection\.ejections_active)$`)
		stat := func(name string) int { return stats["cluster."+cluster+"."+name] }
		got := stat("membership_total")
		if out := got - stat("membership_healthy") - stat("outlier_detection.ejections_active"); err == nil && (got != total || out != failing) {
			return fmt.Errorf("%s has %d hosts of which %d fail their checks, want %d and %d", cluster, got, out, total, failing)
		}
		return err
	})
}

// awaitAnswers waits until each of so many backends answers within one run of requests.
func awaitAnswers(t *testing.T, request harness.Request, backends int) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := request.Repeat(8 * backends).ByBackend(); len(got) != backends {
			return fmt.Errorf("answered by %v, want %d backends", got, backends)
		}
		return nil
	})
}

func wantShare(t *testing.T, calls harness.Calls, lowPercent, highPercent int, backends ...string) {
	t.Helper()
	harness.Must(t, calls.OK())
	n := 0
	for _, backend := range backends {
		n += calls.ByBackend()[backend]
	}
	if n*100 < lowPercent*len(calls) || n*100 > highPercent*len(calls) {
		t.Errorf("%v answered %d of %d, want %d%% to %d%%: %v", backends, n, len(calls), lowPercent, highPercent, calls.ByBackend())
	}
}

// concurrently sends n requests from each of so many callers.
func concurrently(request harness.Request, callers, n int) (all harness.Calls) {
	var mu sync.Mutex
	var running sync.WaitGroup
	for range callers {
		running.Go(func() {
			calls := request.Repeat(n)
			mu.Lock()
			defer mu.Unlock()
			all = append(all, calls...)
		})
	}
	running.Wait()
	return all
}

func wantNoRepeats(t *testing.T, backends ...*harness.Backend) {
	t.Helper()
	receiver := map[string]string{}
	for _, backend := range backends {
		for _, received := range backend.Received() {
			id := received.Header.Get(harness.RequestHeader)
			if first, seen := receiver[id]; seen && id != "" {
				t.Errorf("a %s reached %s and %s", received.Method, first, backend.Name)
			}
			receiver[id] = backend.Name
		}
	}
}

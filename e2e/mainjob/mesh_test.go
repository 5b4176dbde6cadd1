// Package mainjob tests that a Eureka registration steers a real Envoy.
package mainjob

import (
	"maps"
	"slices"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// mesh is a server and one sidecar.
type mesh struct {
	server *harness.Server
	eureka *harness.Eureka
	envoy  *harness.Envoy
}

func startMesh(t harness.T, variant harness.Variant) mesh {
	t.Helper()
	server := harness.StartServer(t)
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}, Variant: variant})
	return mesh{server: server, eureka: server.Eureka(), envoy: envoy}
}

func overVariants(t *testing.T, test func(*testing.T, harness.Variant)) {
	t.Parallel()
	for _, variant := range harness.Variants {
		t.Run(string(variant), func(t *testing.T) {
			t.Parallel()
			test(t, variant)
		})
	}
}

// inMesh runs a test in a fresh mesh for each xDS variant.
func inMesh(t *testing.T, test func(*testing.T, mesh)) {
	overVariants(t, func(t *testing.T, variant harness.Variant) { test(t, startMesh(t, variant)) })
}

// add starts a backend and registers it.
func (m mesh) add(t harness.T, app, name string) (*harness.Backend, *harness.Lease) {
	t.Helper()
	backend := harness.StartBackend(t, name)
	return backend, m.eureka.Register(harness.Instance{App: app, Addr: backend.Addr})
}

// expectTraffic checks that the service's requests are shared by exactly these backends.
func (m mesh) expectTraffic(t *testing.T, service string, backends ...*harness.Backend) {
	t.Helper()
	m.envoy.WaitHosts(service, harness.Addrs(backends...)...)
	m.envoy.WaitRoute(service)

	const each = 40
	calls := m.envoy.Request(service, "/").Repeat(each * len(backends))
	harness.Must(t, calls.OK())
	answered := calls.ByBackend()
	if len(answered) != len(backends) {
		t.Fatalf("%s was answered by %v, want %d backends", service, slices.Sorted(maps.Keys(answered)), len(backends))
	}
	for _, backend := range backends {
		if answered[backend.Name] < each/4 {
			t.Fatalf("%s has too small a share of %s: %v", backend.Name, service, answered)
		}
	}
}

// Package routing checks, with the built binary and a real Envoy, where each kind of policy sends real requests.
//
// It also loads the examples of docs/routing.md, and gives Envoy and gRPC generated policies. -policies 500 tries more.
package routing

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

type metadata = map[string]string

// mesh is a server with a policy. Its tests run in parallel.
type mesh struct {
	*harness.Server
	t *testing.T
}

func startMesh(t *testing.T, policy string) mesh {
	t.Helper()
	t.Parallel()
	return mesh{harness.NewServer(t).WriteConfig(policy).Start(), t}
}

// proxy starts an Envoy from what `rollcall bootstrap` prints for the flags.
func (m mesh) proxy(flags ...string) *harness.Envoy {
	m.t.Helper()
	return harness.StartEnvoy(m.t, harness.EnvoyOptions{Bootstrap: bootstrap(m.t, append(flags, "--xds-addr", m.XDSAddr)...)})
}

func bootstrap(t *testing.T, flags ...string) string {
	t.Helper()
	return harness.Succeed(t, append([]string{"bootstrap"}, flags...)...)
}

type instance struct {
	*harness.Backend
	lease *harness.Lease
}

// add starts a backend and registers it under its name.
func (m mesh) add(app, name string, meta metadata) instance {
	m.t.Helper()
	return m.register(harness.StartBackend(m.t, name), harness.Instance{App: app, Metadata: meta})
}

func (m mesh) register(backend *harness.Backend, as harness.Instance) instance {
	m.t.Helper()
	as.Addr, as.ID = backend.Addr, backend.Name
	return instance{backend, m.Eureka().Register(as)}
}

func (m mesh) serve(app, name string, handler http.HandlerFunc) instance {
	m.t.Helper()
	return m.register(harness.NewBackend(m.t, name).Serve(handler), harness.Instance{App: app})
}

func withHeader(request harness.Request, name, value string) harness.Request {
	request.Header = http.Header{name: {value}}
	return request
}

func withMethod(request harness.Request, method string) harness.Request {
	request.Method = method
	return request
}

// answeredBy returns nil if no call failed, and each of the backends and no other answered.
func answeredBy(calls harness.Calls, backends ...string) error {
	if got := slices.Sorted(maps.Keys(calls.ByBackend())); calls.OK() == nil && !slices.Equal(got, slices.Sorted(slices.Values(backends))) {
		return fmt.Errorf("answered by %v, want %v", calls.ByBackend(), backends)
	}
	return calls.OK()
}

func wantAnswers(t *testing.T, request harness.Request, backends ...string) {
	t.Helper()
	harness.Must(t, answeredBy(request.Repeat(60), backends...))
}

func awaitAnswers(t *testing.T, request harness.Request, backends ...string) {
	t.Helper()
	harness.Eventually(t, func() error { return answeredBy(request.Repeat(60), backends...) })
}

// wantShare's callers choose bounds that chance misses less than once in a million runs.
func wantShare(t *testing.T, calls harness.Calls, backend string, low, high int) {
	t.Helper()
	harness.Must(t, calls.OK())
	if n := calls.ByBackend()[backend]; n < low || n > high {
		t.Fatalf("%s answered %d of %d, want %d to %d: %v", backend, n, len(calls), low, high, calls.ByBackend())
	}
}

func wantStatus(t *testing.T, request harness.Request, status int) harness.Reply {
	t.Helper()
	reply := request.Send()
	if err := reply.HasStatus(status); err != nil {
		t.Fatalf("%s (Host %s): %v", request.URL, request.Host, err)
	}
	return reply
}

func lastReceived(t *testing.T, backend instance) harness.Received {
	t.Helper()
	all := backend.Received()
	if len(all) == 0 {
		t.Fatalf("%s received nothing", backend.Name)
	}
	return all[len(all)-1]
}

func failing(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusServiceUnavailable) }

// hanging answers nothing until its caller gives up.
func hanging(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

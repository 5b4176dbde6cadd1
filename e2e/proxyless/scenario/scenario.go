// Package scenario holds the checks that proxyless gRPC must pass in every language.
package scenario

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// TrackHeader is the header that a caller passes on as gRPC metadata.
const TrackHeader = "x-track"

// StartCaller starts a gRPC client that is driven over HTTP at addr. For a request to /TARGET it calls Method on
// xds:///TARGET, and answers with the reply in harness.BackendHeader, or with a 502 and the gRPC status.
type StartCaller func(t *testing.T, bootstrap, addr string)

const policy = `
services:
  split:
    subsets: {stable: {version: v1}, canary: {version: v2}}
    routes:
      - {headers: {x-track: canary}, to: canary}
      - split: {stable: 75, canary: 25}
  sticky:
    balancing: hash
    hash: {header: x-track}
  ring:
    balancing: hash
    hash: {header: x-track}
`

// mesh is a server and one caller in the zone "near".
type mesh struct {
	*harness.Server
	callerAddr string
}

func startMesh(t *testing.T, config string, start StartCaller) mesh {
	m := mesh{Server: harness.NewServer(t).WriteConfig(config).Start(), callerAddr: harness.FreeAddr(t)}
	start(t, harness.Succeed(t, "bootstrap", "--role", "proxyless", "--zone", "near", "--xds-addr", m.XDSAddr), m.callerAddr)
	harness.Eventually(t, func() error { return harness.Listening(m.callerAddr) })
	t.Cleanup(func() { harness.Must(t, m.noRejections()) })
	return m
}

func (m mesh) noRejections() error {
	for line := range strings.Lines(m.Log()) {
		if strings.Contains(line, "rejected an update") {
			return fmt.Errorf("the server logged: %s", line)
		}
	}
	return nil
}

func (m mesh) request(target, track string) harness.Request {
	return harness.Request{Method: http.MethodGet, URL: "http://" + m.callerAddr + "/" + target, Header: http.Header{TrackHeader: {track}}}
}

// add starts a backend and registers it. Metadata comes in pairs.
func (m mesh) add(t *testing.T, app, name string, metadata ...string) *harness.Lease {
	instance := harness.Instance{App: app, Addr: StartBackend(t, name), Metadata: map[string]string{}}
	for pair := range slices.Chunk(metadata, 2) {
		instance.Metadata[pair[0]] = pair[1]
	}
	return m.register(t, instance)
}

func (m mesh) register(t *testing.T, instance harness.Instance) *harness.Lease {
	return harness.NewEureka(t, m.EurekaURL()).Register(instance)
}

// waitFor waits for a run of calls that all succeed and reach exactly these backends, given in order.
func waitFor(t *testing.T, request harness.Request, backends ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		calls := request.Repeat(40)
		if got := slices.Sorted(maps.Keys(calls.ByBackend())); !slices.Equal(got, backends) {
			return errors.Join(fmt.Errorf("calls reached %v, want %v", got, backends), calls.OK())
		}
		return calls.OK()
	})
}

// expectShare allows over five standard deviations, since gRPC draws at random.
func expectShare(t *testing.T, request harness.Request, backend string, percent int) {
	t.Helper()
	calls := request.Repeat(600)
	harness.Must(t, calls.OK())
	if got := calls.ByBackend()[backend] / 6; got < percent-11 || got > percent+11 {
		t.Errorf("%s got %d%% of calls, want %d%%", backend, got, percent)
	}
}

func expectUnavailable(reply harness.Reply) error {
	if !strings.Contains(strings.ToUpper(reply.Body), "UNAVAILABLE") {
		return fmt.Errorf("got %+v, want UNAVAILABLE", reply)
	}
	return nil
}

// Run checks where a caller's real calls go.
func Run(t *testing.T, start StartCaller) {
	m := startMesh(t, policy, start)
	t.Run("a server restart fails no call", m.restart)
	for name, check := range map[string]func(*testing.T){
		"calls are balanced and follow the registry": m.balancing,
		"an expired lease gets no calls":             m.eviction,
		"a few suspects are the last resort":         m.suspects,
		"no call is lost as endpoints come and go":   m.churn,
		"hashing obeys weights and not zones":        m.hashWeights,
		"a service can register later":               m.lateService,
		"the own zone is preferred":                  m.zones,
		"metadata conventions apply":                 m.conventions,
		"a header picks the instance":                m.hashing,
		"a canary gets its share":                    m.splits,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			check(t)
		})
	}
}

func (m mesh) restart(t *testing.T) {
	request := m.request("steady", "")
	m.add(t, "steady", "before")
	waitFor(t, request, "before")
	load := harness.StartLoad(t, request)
	m.Restart()
	m.add(t, "steady", "after")
	waitFor(t, request, "after", "before")
	harness.Must(t, load.Stop().OK())
}

func (m mesh) balancing(t *testing.T) {
	request := m.request("orders", "")
	a, b := m.add(t, "ORDERS", "a"), m.add(t, "ORDERS", "b")
	m.add(t, "ORDERS", "c")
	waitFor(t, request, "a", "b", "c")
	expectShare(t, request, "a", 33)
	waitFor(t, m.request("ORDERS:8080", ""), "a", "b", "c")

	load := harness.StartLoad(t, request)
	a.Cancel()
	waitFor(t, request, "b", "c")
	b.Override("OUT_OF_SERVICE")
	waitFor(t, request, "c")
	b.RemoveOverride()
	waitFor(t, request, "b", "c")
	harness.Must(t, load.Stop().OK())
}

// The silent backend still answers, so only the eviction can take it out.
func (m mesh) eviction(t *testing.T) {
	request := m.request("leased", "")
	silent := m.register(t, harness.Instance{App: "leased", Addr: StartBackend(t, "silent"), Interval: time.Second, Duration: 3 * time.Second})
	waitFor(t, request, "silent")
	earliest, _ := silent.Pause()
	harness.Eventually(t, func() error { return expectUnavailable(request.Send()) })
	if early := time.Until(earliest); early > 0 {
		t.Errorf("calls stopped %v before the lease's deadline", early)
	}
}

// Leases fall silent halfway to their deadline. Where most do, the rest of the service could not take its load.
func (m mesh) suspects(t *testing.T) {
	few, most := m.request("few-silent", ""), m.request("most-silent", "")
	m.add(t, "few-silent", "sound")
	m.add(t, "most-silent", "sound")
	quiet := func(app, name string) *harness.Lease {
		return m.register(t, harness.Instance{App: app, Addr: StartBackend(t, name), Interval: time.Second, Duration: 12 * time.Second})
	}
	a, b, c := quiet("most-silent", "a"), quiet("most-silent", "b"), quiet("few-silent", "c")
	waitFor(t, most, "a", "b", "sound")
	waitFor(t, few, "c", "sound")
	a.Pause()
	b.Pause()
	harness.Must(t, c.Renew().OK()) // so that it falls silent last
	deadline, _ := c.Pause()
	waitFor(t, few, "sound")
	if late := time.Since(deadline); late > 0 {
		t.Errorf("calls stopped only %v after the lease's deadline", late)
	}
	waitFor(t, most, "a", "b", "sound")
}

// RunEjection is for the libraries that Rollcall asks to eject instances.
func RunEjection(t *testing.T, start StartCaller) {
	m := startMesh(t, "{}", start)
	request := m.request("ailing", "")
	m.add(t, "ailing", "a")
	m.add(t, "ailing", "b")
	waitFor(t, request, "a", "b")
	m.register(t, harness.Instance{App: "ailing", Addr: startServer(t, func(any, grpc.ServerStream) error {
		return status.Error(codes.Internal, "broken")
	})})
	harness.Eventually(t, func() error { return harness.Contains(request.Send().Body, "broken") })
	waitFor(t, request, "a", "b")
}

// With outlier detection on, gRPC for Java loses some of the calls that are in flight as their endpoint goes.
func (m mesh) churn(t *testing.T) {
	request := m.request("churning", "").GivingUpAfter(20 * time.Second)
	m.add(t, "churning", "far", "zone", "far")
	waitFor(t, request, "far")
	near := harness.Instance{App: "churning", Addr: StartBackend(t, "near"), Metadata: map[string]string{"zone": "near"}}
	load := harness.StartLoad(t, request)
	for range 40 {
		lease := m.register(t, near)
		load.Next(12)
		lease.Cancel()
		load.Next(8)
	}
	harness.Must(t, load.Stop().OK())
}

// RunLeastRequest is for the libraries that have least request, and are given all its choices.
func RunLeastRequest(t *testing.T, start StartCaller) {
	m := startMesh(t, "{}", start)
	request := m.request("stalling", "")
	m.add(t, "stalling", "a")
	m.add(t, "stalling", "b")
	waitFor(t, request, "a", "b")
	m.register(t, harness.Instance{App: "stalling", Addr: startServer(t, func(_ any, stream grpc.ServerStream) error {
		<-stream.Context().Done()
		return nil
	})})
	hung := len(request.GivingUpAfter(3*time.Second).Pace(30, 150).Failed())
	if t.Logf("%d of 150 calls hung", hung); hung == 0 || hung > 15 {
		t.Error("want some, but under a tenth, where taking turns gives a third")
	}
}

func (m mesh) lateService(t *testing.T) {
	request := m.request("late", "")
	// Callers give up before gRPC's 15 s wait for a missing resource, and would then report a deadline.
	harness.Must(t, expectUnavailable(request.Send()))
	only := m.add(t, "late", "first")
	waitFor(t, request, "first")
	only.Cancel()
	harness.Eventually(t, func() error { return expectUnavailable(request.Send()) })
	m.add(t, "late", "second")
	waitFor(t, request, "second")
}

func (m mesh) zones(t *testing.T) {
	request := m.request("zoned", "")
	near := m.add(t, "zoned", "near", "zone", "near")
	m.add(t, "zoned", "far", "zone", "far")
	waitFor(t, request, "near")
	load := harness.StartLoad(t, request)
	near.Cancel()
	waitFor(t, request, "far")
	m.add(t, "zoned", "back", "zone", "near")
	waitFor(t, request, "back")
	harness.Must(t, load.Stop().OK())
}

func (m mesh) conventions(t *testing.T) {
	request := m.request("weighted", "")
	m.add(t, "weighted", "light")
	_, grpcPort := harness.SplitAddr(t, StartBackend(t, "heavy"))
	m.register(t, harness.Instance{
		App: "weighted", Addr: harness.FreeAddr(t), Metadata: map[string]string{"gRPC_port": fmt.Sprint(grpcPort), "weight": "3"},
	})
	waitFor(t, request, "heavy", "light")
	expectShare(t, request, "heavy", 75)
}

func (m mesh) hashing(t *testing.T) {
	m.add(t, "sticky", "a")
	m.add(t, "sticky", "b")
	harness.Eventually(t, func() error {
		reached := map[string]bool{}
		for user := range 30 {
			calls := m.request("sticky", fmt.Sprint("user-", user)).Repeat(3)
			if len(calls.ByBackend()) != 1 {
				return fmt.Errorf("one user's calls reached %v", calls.ByBackend())
			}
			reached[calls[0].Backend] = true
		}
		if !reached["a"] || !reached["b"] {
			return fmt.Errorf("all users together reached %v", reached)
		}
		return nil
	})
}

func (m mesh) hashWeights(t *testing.T) {
	m.add(t, "ring", "heavy", "zone", "a", "weight", "3")
	for _, name := range []string{"b", "c", "d"} {
		m.add(t, "ring", name, "zone", "b")
	}
	users := func(n int) (calls harness.Calls) {
		for user := range n {
			calls = append(calls, m.request("ring", fmt.Sprint("user-", user)).Repeat(1)...)
		}
		return calls
	}
	harness.Eventually(t, func() error {
		if reached := users(60).ByBackend(); len(reached) != 4 {
			return fmt.Errorf("users reached %v", reached)
		}
		return nil
	})
	calls := users(600)
	harness.Must(t, calls.OK())
	if got := calls.ByBackend(); got["heavy"] < 220 || got["heavy"] > 380 {
		t.Errorf("users reached %v, want half at heavy", got)
	}
}

func (m mesh) splits(t *testing.T) {
	request := m.request("split", "")
	m.add(t, "split", "stable", "version", "v1")
	canary := m.add(t, "split", "canary", "version", "v2")
	waitFor(t, request, "canary", "stable")
	expectShare(t, request, "canary", 25)
	waitFor(t, m.request("split", "canary"), "canary")

	load := harness.StartLoad(t, request)
	// Renaming a subset replaces a cluster while calls are using it.
	m.WriteConfig(strings.NewReplacer("split: {stable: 75, canary: 25}", "to: next", "to: canary", "to: next", "canary: {", "next: {").Replace(policy))
	waitFor(t, request, "canary")
	canary.Cancel()
	waitFor(t, request, "stable")
	harness.Must(t, load.Stop().OK())
}

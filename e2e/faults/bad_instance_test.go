package faults

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// fault starts a healthy backend, and returns the way to make it go bad.
type fault struct {
	name       string
	maxPercent int
	start      func(*harness.Backend) (strike func())
}

func answering(bad http.HandlerFunc) func(*harness.Backend) func() {
	return func(backend *harness.Backend) func() {
		var struck atomic.Bool
		backend.Serve(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if struck.Load() {
				bad(w, r)
			}
		}))
		return func() { struck.Store(true) }
	}
}

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

var (
	frozen    = fault{"frozen", 2, func(b *harness.Backend) func() { return b.Spawn().Freeze }}
	status500 = fault{"500", 2, answering(status(http.StatusInternalServerError))}
	status503 = fault{"503", 2, answering(status(http.StatusServiceUnavailable))}
	slow      = fault{"slow", 10, answering(func(http.ResponseWriter, *http.Request) { time.Sleep(500 * time.Millisecond) })}
)

func (f fault) within(percent int) fault {
	f.maxPercent = percent
	return f
}

// setting is a place in which one instance goes bad while its heartbeats go on.
type setting struct {
	name   string
	faults []fault
	// instances get traffic, and the first goes bad. Spares must get none.
	instances, spares []metadata
}

var (
	three, near, far = make([]metadata, 3), metadata{"zone": "near"}, metadata{"zone": "far"}
	stable, canary   = metadata{"version": "v1"}, metadata{"version": "v2"}
	light, heavy     = metadata{"weight": "1"}, metadata{"weight": "3"}

	usualFaults = []fault{frozen, status500, slow}
	settings    = []setting{
		{name: "plain", faults: append(usualFaults, status503), instances: three},
		{name: "view", faults: usualFaults, instances: three},
		{name: "gateway", faults: usualFaults, instances: three},
		{name: "own-zone", faults: usualFaults, instances: []metadata{near, near, near}, spares: []metadata{far, far, far}},
		{name: "a-zone-each", faults: []fault{frozen}, instances: []metadata{{"zone": "a"}, {"zone": "b"}, {"zone": "c"}}},
		{name: "subset", faults: usualFaults, instances: []metadata{stable, stable, stable}, spares: []metadata{canary}},
		{name: "weights", faults: usualFaults, instances: []metadata{heavy, heavy, heavy, light, light}},
		// With no instance of its own weight to be compared with, a bad one only has its weight lowered.
		{name: "unique-weight", faults: []fault{frozen, status500, slow.within(20)}, instances: []metadata{heavy, light, light}},
		{name: "one-at-a-time", faults: []fault{status500}, instances: three},
	}
)

const canaryRoutes = "subsets: {stable: {version: v1}, canary: {version: v2}}, routes: [{to: stable}]"

// It does not run beside other tests, nor its paths beside each other, since they would stall it.
func TestABadInstanceLosesItsTraffic(t *testing.T) {
	for _, p := range []path{direct, inbound} {
		t.Run(string(p), func(t *testing.T) { aBadInstanceLosesItsTraffic(t, p) })
	}
}

func aBadInstanceLosesItsTraffic(t *testing.T, p path) {
	var ready sync.WaitGroup // no instance goes bad while another case is being set up
	var subsets, exposed, ports []string
	viewAddrs := map[string]string{}
	for _, f := range usualFaults {
		subsets = append(subsets, fmt.Sprintf("subset-%s: {%s}", f.name, canaryRoutes))
		exposed = append(exposed, fmt.Sprintf("{service: gateway-%s}", f.name))
		port := harness.FreePort(t)
		ports, viewAddrs[f.name] = append(ports, fmt.Sprintf("view-%s: %d", f.name, port)), fmt.Sprint("127.0.0.1:", port)
	}
	m := p.startMesh(t, fmt.Sprintf("services: {%s}\ngateways: {edge: {expose: [%s]}}\nviews: {moved: {services: {%s}}}",
		strings.Join(subsets, ", "), strings.Join(exposed, ", "), strings.Join(ports, ", ")))
	gateway := m.startCaller(t, harness.EnvoyOptions{
		Bootstrap: harness.Succeed(t, "bootstrap", "--role", "gateway", "--name", "edge"), Metadata: harness.Object{},
	})

	cases := map[string]func(*testing.T){}
	for _, s := range settings {
		for _, f := range s.faults {
			if p == inbound && f.name != frozen.name && s.name != "plain" {
				continue // an instance that answers looks the same through a sidecar, in any setting
			}
			service := s.name + "-" + f.name
			request := m.envoy.Request(service, "/")
			switch s.name {
			case "view":
				request = harness.Request{URL: "http://" + viewAddrs[f.name] + "/"}
			case "gateway":
				request = gateway.Request("example.test", "/"+service+"/")
			}
			ready.Add(1)
			cases[service] = func(t *testing.T) {
				done := sync.OnceFunc(ready.Done)
				defer done()
				backends, strike := m.populate(t, service, s, f)
				awaitAnswers(t, request, len(s.instances))
				done()
				ready.Wait()

				strike()
				var calls harness.Calls
				if request = request.GivingUpAfter(3 * time.Second); s.name == "one-at-a-time" {
					calls = request.Repeat(600)
				} else {
					calls = request.Pace(30, 600)
				}
				bad, inStalls := countBad(calls)
				t.Logf("%d of %d requests went to the bad instance, and %d more while the machine stalled", bad, len(calls), inStalls)
				if bad+inStalls == 0 || bad*100 >= f.maxPercent*len(calls) || (bad+inStalls)*4 > len(calls) {
					t.Errorf("want some, but under %d%%", f.maxPercent)
				}
				// A stall of over a second times connections out, and their retries go to another zone.
				timedOut := m.envoy.Stat(`^cluster\.` + service + `\.upstream_cx_connect_timeout$`)
				if spared := calls.ByBackend()["spare"]; spared > 0 && (s.name != "own-zone" || timedOut == 0) {
					t.Errorf("%d requests left their zone or subset", spared)
				}
				wantNoRepeats(t, backends...)
			}
		}
	}
	together(t, cases)
}

// countBad sets apart the bad requests that were sent while the healthy instances' answers were late too.
// No balancer can tell the instances apart then.
func countBad(calls harness.Calls) (bad, inStalls int) {
	const gap = time.Second / 30
	for _, call := range calls {
		stalled := func(other harness.Call) bool {
			return other.Err == nil && other.Backend != "bad" && other.Took > gap/2 &&
				call.Sent.After(other.Sent.Add(-2*gap)) && call.Sent.Before(other.Sent.Add(other.Took))
		}
		switch {
		case call.Err == nil && call.Backend != "bad":
		case slices.ContainsFunc(calls, stalled):
			inStalls++
		default:
			bad++
		}
	}
	return bad, inStalls
}

func (m mesh) populate(t *testing.T, service string, s setting, f fault) (backends []*harness.Backend, strike func()) {
	backends = []*harness.Backend{harness.NewBackend(t, "bad")}
	strike = f.start(backends[0])
	m.list(t, service, s.instances[0], backends[0])
	for i, meta := range s.instances[1:] {
		backends = append(backends, m.add(t, service, meta, nil, fmt.Sprint("good-", i))...)
	}
	for _, meta := range s.spares {
		backends = append(backends, m.add(t, service, meta, nil, "spare")...)
	}
	return backends, strike
}

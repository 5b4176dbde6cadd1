package faults

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func badPath(w http.ResponseWriter, r *http.Request) {
	switch r.URL.Path {
	case "/failing":
		w.WriteHeader(http.StatusInternalServerError)
	case "/hanging":
		<-r.Context().Done()
	case "/resetting":
		panic(http.ErrAbortHandler)
	}
}

func (m mesh) ejections(cluster string) int {
	return m.envoy.Stat(`^cluster\.` + cluster + `\.outlier_detection\.ejections_enforced_total$`)
}

// avoided counts the instances that are ejected or fail their checks. Behind a sidecar, the checks usually come first.
func (m mesh) avoided(cluster string) int {
	stat := func(name string) int { return m.envoy.Stat(`^cluster\.` + cluster + `\.membership_` + name + `$`) }
	return stat("total") - stat("healthy")
}

func TestAPathThatIsBadEverywherePilesNothingOntoOneInstance(t *testing.T) {
	t.Parallel()
	onEachPath(t, aPathThatIsBadEverywherePilesNothingOntoOneInstance)
}

func aPathThatIsBadEverywherePilesNothingOntoOneInstance(t *testing.T, p path) {
	m := p.startMesh(t, `
services:
  whole: {timeouts: {request: 2s}}
  each-try: {timeouts: {per-try: 2s}}
  halves: {`+canaryRoutes+`}
`)
	spreadAfter := func(path string) func(*testing.T) {
		return func(t *testing.T) {
			m.add(t, path, nil, badPath, "a", "b", "c")
			awaitAnswers(t, m.envoy.Request(path, "/"), 3)
			for range 8 {
				concurrently(m.envoy.Request(path, "/"+path), 4, 2)
				calls := m.envoy.Request(path, "/").Repeat(60)
				for _, backend := range []string{"a", "b", "c"} {
					wantShare(t, calls, 0, 85, backend)
				}
			}
		}
	}
	timesOut := func(service string) func(*testing.T) {
		return func(t *testing.T) {
			m.add(t, service, nil, badPath, "a", "b", "c")
			awaitAnswers(t, m.envoy.Request(service, "/"), 3)
			// These span more than one of the proxy's intervals, and each caller's next follows its timeout at once.
			for _, call := range concurrently(m.envoy.Request(service, "/hanging"), 12, 4) {
				harness.Must(t, harness.Contains(fmt.Sprint(call.Err), "status 504"))
			}
			if n := m.ejections(service); n > 0 {
				t.Errorf("timeouts ejected %d healthy instances", n)
			}
		}
	}
	together(t, map[string]func(*testing.T){
		"failing":          spreadAfter("failing"),
		"resetting":        spreadAfter("resetting"),
		"request timeouts": timesOut("whole"),
		"per-try timeouts": timesOut("each-try"),
		"failed connections still eject beside timeouts": func(t *testing.T) {
			m := p.startMesh(t, "defaults: {timeouts: {request: 30s}}")
			m.add(t, "unreachable", nil, nil, "a")
			awaitAnswers(t, m.envoy.Request("unreachable", "/"), 1)
			m.addDead(t, "unreachable", nil, 1)
			awaitHosts(t, m.envoy, "unreachable", 2, 0)
			m.server.Freeze() // or it would have the dead one checked first
			defer m.server.Resume()
			harness.Eventually(t, func() error {
				harness.Must(t, m.envoy.Request("unreachable", "/").Repeat(4).OK())
				if m.ejections("unreachable") == 0 {
					return errors.New("nothing is ejected")
				}
				return nil
			})
		},
		"failing in one of two equal subsets": func(t *testing.T) {
			m.add(t, "halves", stable, badPath, "a", "b")
			m.add(t, "halves", canary, badPath, "canary", "canary")
			awaitHosts(t, m.envoy, "halves/stable", 4, 0)
			m.envoy.Request("halves", "/failing").Repeat(60)
			wantShare(t, m.envoy.Request("halves", "/").Repeat(60), 0, 0, "canary")
		},
	})
}

func TestRequestsStayWhereThePolicyPutsThem(t *testing.T) {
	t.Parallel()
	onEachPath(t, requestsStayWhereThePolicyPutsThem)
}

func requestsStayWhereThePolicyPutsThem(t *testing.T, p path) {
	const subsets = "subsets: {stable: {version: v1}, canary: {version: v2}}"
	m := p.startMesh(t, `
services:
  one-dead: {`+canaryRoutes+`}
  most-dead: {`+canaryRoutes+`}
  all-dead: {`+canaryRoutes+`}
  typo: {`+subsets+`, routes: [{split: {stable: 100, canary: 0}}]}
  strict: {`+canaryRoutes+`, subset-fallback: false}
  eager: {zones: {spill-below: 100}}
`)
	subset := func(service string, alive, dead, canaryPercent int) func(*testing.T) {
		return func(t *testing.T) {
			m.add(t, service, canary, nil, "canary")
			m.addDead(t, service, stable, dead)
			for range alive {
				m.add(t, service, stable, nil, "stable")
			}
			awaitHosts(t, m.envoy, service+"/stable", alive+dead+1, 0)
			wantShare(t, concurrently(m.envoy.Request(service, "/"), 4, 25), canaryPercent, canaryPercent, "canary")
		}
	}
	// Four instances are far. The retries that leave the zone before the dead are ejected are not counted.
	zones := func(service string, alive, dead, lowPercent, highPercent int) func(*testing.T) {
		return func(t *testing.T) {
			m.add(t, service, far, nil, "far", "far", "far", "far")
			m.addDead(t, service, near, dead)
			for range alive {
				m.add(t, service, near, nil, "near")
			}
			awaitHosts(t, m.envoy, service, 4+alive+dead, 0)
			request := m.envoy.Request(service, "/")
			harness.Eventually(t, func() error {
				harness.Must(t, request.Repeat(4).OK())
				if n := m.avoided(service); n < dead {
					return fmt.Errorf("%d of %d are avoided", n, dead)
				}
				return nil
			})
			wantShare(t, concurrently(request, 4, 50), lowPercent, highPercent, "far")
		}
	}
	together(t, map[string]func(*testing.T){
		"a subset with one of two dead":    subset("one-dead", 1, 1, 0),
		"a subset with three of four dead": subset("most-dead", 1, 3, 0),
		"a subset with all dead":           subset("all-dead", 0, 3, 100),
		"a zone at spill-below":            zones("half", 2, 2, 0, 2),
		"a zone under spill-below":         zones("quarter", 1, 3, 30, 70),
		"a zone with spill-below raised":   zones("eager", 3, 1, 10, 42),
		"a subset at 0% is the last resort": func(t *testing.T) {
			m.add(t, "typo", canary, nil, "canary")
			others := m.add(t, "typo", metadata{"version": "v-1"}, nil, "a", "b")
			awaitHosts(t, m.envoy, "typo/stable", 3, 0)
			request := m.envoy.Request("typo", "/")
			wantShare(t, request.Repeat(60), 0, 0, "canary")
			others[0].Close()
			others[1].Close()
			harness.Eventually(t, func() error { return request.Repeat(5).OK() })
			wantShare(t, request.Repeat(5), 100, 100, "canary")
		},
		"a subset that must not fall back": func(t *testing.T) {
			m.add(t, "strict", canary, nil, "canary")
			awaitHosts(t, m.envoy, "strict", 1, 0)
			harness.Must(t, m.envoy.Get("strict", "/").HasStatus(http.StatusServiceUnavailable))
		},
		"weights that are far apart hold under load": func(t *testing.T) {
			m.add(t, "weighted", metadata{"weight": "19"}, nil, "heavy")
			m.add(t, "weighted", nil, nil, "light")
			awaitHosts(t, m.envoy, "weighted", 2, 0)
			wantShare(t, concurrently(m.envoy.Request("weighted", "/?delay=20ms"), 20, 20), 4, 6, "light")
		},
		"20 of 24 are killed, and their leases are still sound": func(t *testing.T) {
			m.add(t, "crashed", nil, nil, "a", "b", "c", "d")
			m.addDead(t, "crashed", nil, 20)
			awaitHosts(t, m.envoy, "crashed", 24, 0)
			// The first requests may meet more dead instances than they have retries.
			harness.Eventually(t, func() error {
				m.envoy.Get("crashed", "/")
				if n := m.avoided("crashed"); n < 12 {
					return fmt.Errorf("%d are avoided", n)
				}
				return nil
			})
			harness.Must(t, concurrently(m.envoy.Request("crashed", "/"), 3, 30).OK())
		},
	})
}

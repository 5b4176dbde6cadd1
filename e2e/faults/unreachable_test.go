package faults

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestDeadInstancesPastTheCapOnEjectionsLoseTheirTraffic(t *testing.T) {
	t.Parallel()
	onEachPath(t, deadInstancesPastTheCapOnEjectionsLoseTheirTraffic)
}

func deadInstancesPastTheCapOnEjectionsLoseTheirTraffic(t *testing.T, p path) {
	m := p.startMesh(t, "{}")
	awaitOut := func(t *testing.T, request harness.Request, service string, want int) {
		t.Helper()
		harness.Within(t, 30*time.Second, func() error {
			concurrently(request, 20, 1)
			if out := m.avoided(service); out != want {
				return fmt.Errorf("%d instances get no traffic, want %d", out, want)
			}
			return nil
		})
	}
	together(t, map[string]func(*testing.T){
		"most of a busy service is killed": func(t *testing.T) {
			m.add(t, "large", nil, nil, slices.Repeat([]string{"alive"}, 5)...)
			m.addDead(t, "large", nil, 55)
			awaitHosts(t, m.envoy, "large", 60, 0)
			request := m.envoy.Request("large", "/?delay=200ms")
			awaitOut(t, request, "large", 55)
			harness.Must(t, concurrently(request, 20, 5).OK())
		},
		"the other of two is killed while one is ejected": func(t *testing.T) {
			backends := m.add(t, "pair", nil, nil, "restarted", "killed")
			request := m.envoy.Request("pair", "/")
			awaitAnswers(t, request, 2)
			backends[0].Close()
			harness.Must(t, request.Repeat(60).OK())
			backends[0].Serve(nil)
			backends[1].Close()
			if failed := request.Pace(10, 50).Failed(); len(failed) > 20 {
				t.Errorf("%d of 50 calls failed beside a live instance", len(failed))
			}
		},
	})
}

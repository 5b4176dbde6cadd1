//go:build interop && linux

package main

import (
	"fmt"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/rollout"
)

// startRollouts gives every service so many instances of a new version, and waits until each is on trial.
func (b *bench) startRollouts(shape load.Shape, each int) (s *server, canaries []load.Instance) {
	var config strings.Builder
	config.WriteString("services:\n")
	for _, service := range load.NewPopulation(shape).Services {
		fmt.Fprintf(&config, "  %s: {rollout: {by: release}}\n", service)
	}
	s = b.fill(b.measured(b.newRollcall().WriteConfig(config.String()).Start()), shape)
	var requests []load.Request
	for _, service := range s.Services {
		for range each {
			canary := s.NewInstance(service)
			sent := harness.Instance{App: service, Addr: canary.IP + ":8080", Duration: canary.Lease, Metadata: map[string]string{"release": "next"}}
			canaries = append(canaries, canary)
			requests = append(requests, load.NewRequest("POST", "/eureka/"+sent.AppPath(), sent.JSON(b), "Content-Type: application/json"))
		}
	}
	s.DoAll(connections, requests)
	s.Steady = append(s.Steady, canaries...)

	var list rollout.List
	harness.Must(b, s.rollcall.Get("/api/v1/rollouts").JSON(&list))
	if len(list.Rollouts) != len(s.Services) {
		b.Fatalf("%d of %d services have a rollout", len(list.Rollouts), len(s.Services))
	}
	for _, status := range list.Rollouts {
		if status.State != rollout.InProgress {
			b.Fatalf("the rollout of %s is %s: %s", status.Service, status.State, status.Reason)
		}
	}
	return s, canaries
}

// rolloutStep takes a new version out and gives it its first step again. A step that Rollcall decides by itself
// reaches proxies in the same way.
func (b *bench) rolloutStep() []figure {
	s, canaries := b.startRollouts(b.shape(4000, 1), b.count(400))
	service := s.Services[0]
	proxies := b.connect(s, load.Mesh{Proxies: 30, Each: 1, Variant: harness.Delta})
	defer b.dismiss(s, proxies)
	defer b.profile("rollout-step", s)()
	untilProxiesHave := func(action rollout.Action, take func(rollout.Action)) float64 {
		b.settle(s)
		arrival, start := proxies.Expect(load.Change{Instance: canaries[0], Cancel: action == rollout.Abort}), time.Now()
		take(action)
		return arrival.Wait().Sub(start).Seconds()
	}
	byAPI := func(action rollout.Action) {
		s.Do(load.NewRequest("POST", fmt.Sprintf("/api/v1/rollout/%s?service=%s", action, service), "", load.AcceptJSON))
	}
	byCommand := func(action rollout.Action) {
		harness.Succeed(b, "rollout", string(action), service, "--server", s.rollcall.URL)
	}
	var rollback, step report.Series
	for range b.repeats {
		rollback, step = append(rollback, untilProxiesHave(rollout.Abort, byCommand)), append(step, untilProxiesHave(rollout.Retry, byAPI))
	}
	return []figure{
		{"A rollout of 4,400 instances: a step, from the API to the last of 30 proxies", inProportion, step},
		{"A rollout of 4,400 instances: `rollcall rollout abort`, to the last of them", inProportion, rollback},
	}
}

func (b *bench) manyRollouts() []figure {
	s, _ := b.startRollouts(b.shape(12_000, 700), 2)
	defer s.Kill()
	round := min(time.Second, b.seconds(10)) // whole at both sizes, and brief in the smoke test
	time.Sleep(round)                        // the first round stores every trial
	b.settle(s)
	defer b.profile("many-rollouts", s)()
	judging := b.repeat(func() float64 {
		return s.cpuUntilAsleep(func() {
			s.Do(load.NewRequest("GET", "/api/v1/rollout?service="+s.Services[0], "", load.AcceptJSON)) // as `rollout wait` does
			time.Sleep(round)
		})
	})
	return []figure{
		{"700 rollouts at once: CPU for a second of judging", inProportion, judging},
		{"700 rollouts at once: CPU for `/api/v1/rollouts`", inProportion, b.cpuAfterChange(s, "/api/v1/rollouts")},
		{"700 rollouts at once: `rollcall rollout`", inProportion, b.command(s, "rollout")},
	}
}

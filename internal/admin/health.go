package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

// Health sums up a service in a word.
type Health string

// The kinds of health. A drained instance does not make a service degraded.
const (
	// Unserved has instances and Empty has none. Proxies answer 503 for both.
	Unserved Health = "no-endpoints"
	Empty    Health = "empty"
	// Failing has endpoints, but its calls fail.
	Failing  Health = "failing"
	Degraded Health = "degraded"
	Healthy  Health = "healthy"
)

var worstFirst = []Health{Unserved, Empty, Failing, Degraded, Healthy}

func (h Health) rank() int { return slices.Index(worstFirst, h) }

// Service is a name that traffic is routed by.
type Service struct {
	catalog.Count
	Health Health `json:"health"`
	// Reason says why it is not healthy.
	Reason string `json:"reason,omitempty"`
}

// HealthCheck judges a service by evidence other than its leases. An empty Health is no opinion.
type HealthCheck = func(service string) (health Health, reason string)

// AddHealth adds a judge of services, of which the harshest counts, and then the last. begin is called once a request, and must not
// wait for the network. Call AddHealth before serving.
func (a *API) AddHealth(begin func(context.Context) HealthCheck) { a.judges = append(a.judges, begin) }

// judgeServices judges the named services, or all of them in order.
func (a *API) judgeServices(ctx context.Context, names ...string) []Service {
	checks := make([]HealthCheck, len(a.judges))
	for i, begin := range a.judges {
		checks[i] = begin(ctx)
	}
	counts := a.opts.Catalog.Census(names...)
	services := make([]Service, len(counts))
	for i, count := range counts {
		s := &services[i]
		s.Count = count
		s.Health, s.Reason = healthOf(count)
		for _, check := range checks {
			if health, reason := check(count.Name); health != "" && health.rank() <= s.Health.rank() {
				s.Health, s.Reason = health, reason
			}
		}
	}
	return services
}

func healthOf(count catalog.Count) (Health, string) {
	unrouted := count.Instances - count.Endpoints - count.Drained - count.Retired
	switch {
	case count.Endpoints == 0 && count.Failover > 0:
		return Degraded, "it has no endpoint in this region, so calls fail over"
	case count.Endpoints == 0 && count.Instances == 0 && !count.Static:
		return Empty, "no instance is registered, so proxies answer 503"
	case count.Endpoints == 0:
		return Unserved, "it has no endpoint, so proxies answer 503"
	case len(count.EmptySubsets) > 0:
		return Degraded, "a route leads to a subset with no instance: " + words.Examples(count.EmptySubsets)
	case count.Static:
		return Healthy, ""
	case unrouted > 0:
		return Degraded, "no traffic goes to " + words.Share(unrouted, count.Instances, "instance")
	case count.Silent > 0:
		return Degraded, "heartbeats have stopped from " + words.Share(count.Silent, count.Instances, "instance")
	case count.Suspects > 0:
		return Degraded, "proxies check or avoid " + words.Plural(count.Suspects, "suspect instance")
	}
	return Healthy, ""
}

// servicesVerdict takes the number of services in each health. doubt, if set, is why the counts may be wrong.
func servicesVerdict(counts map[Health]int, doubt string) Verdict {
	var t troubles
	t.add(Bad, counts[Unserved]+counts[Empty], "with no endpoint")
	t.add(Bad, counts[Failing], "failing")
	t.add(Caution, counts[Degraded], "degraded")
	switch {
	case t.tone != "":
		return t.verdict()
	case doubt != "":
		return Verdict{Neutral, doubt}
	case counts[Healthy] == 0:
		return Verdict{Neutral, "none registered"}
	}
	return Verdict{Good, "all served"}
}

// troubles gathers counts of what is wrong, worst first.
type troubles struct {
	tone  Tone
	parts []string
}

func (t *troubles) add(tone Tone, n int, what string) {
	if n == 0 {
		return
	}
	if t.tone == "" {
		t.tone = tone
	}
	t.parts = append(t.parts, fmt.Sprintf("%d %s", n, what))
}

func (t *troubles) verdict() Verdict { return Verdict{t.tone, strings.Join(t.parts, ", ")} }

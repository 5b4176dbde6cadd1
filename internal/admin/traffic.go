package admin

import (
	"context"
	"fmt"
	"net/url"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

// ServeTraffic adds the routes for traffic, and lets it count in services' health and in explanations. Call it before serving.
func (a *API) ServeTraffic(t *traffic.Traffic) {
	a.traffic = t
	Handle(a, "GET", "traffic", auth.Read, func(ctx context.Context, query url.Values) (traffic.Table, error) {
		return t.Table(ctx, traffic.ParseQuery(query))
	})
	Handle(a, "GET", "traffic/callers", auth.Read, func(ctx context.Context, query url.Values) (traffic.Callers, error) {
		return t.Callers(ctx, query.Get("service"))
	})
	a.AddHealth(func(context.Context) HealthCheck {
		return func(service string) (Health, string) {
			health, reason := t.Trouble(service)
			return map[traffic.Health]Health{traffic.Degraded: Degraded, traffic.Failing: Failing}[health], reason
		}
	})
}

// explainTraffic adds what proxies have done with an instance to what they have been told.
func (a *API) explainTraffic(ctx context.Context, x *Explanation) {
	if a.traffic == nil {
		return
	}
	var coverage traffic.Coverage
	called := false
	for _, service := range x.Instance.Services {
		table, _ := a.traffic.Table(ctx, traffic.Query{By: traffic.ByInstance, Service: service}) // only a bad query fails
		coverage = table.Proxies
		for _, row := range table.Rows {
			if row.Instance != x.ID || row.Address == "" {
				continue
			}
			called = true
			step := Step{"traffic", Pass, trafficText(row)}
			if row.Health != traffic.OK {
				step.Outcome = Warn
			}
			if x.Steps = append(x.Steps, step); row.Health != traffic.OK && row.Trouble != "" && x.Instance.Routed {
				x.Outcome, x.Verdict = Warn, fmt.Sprintf("%s In the last minute, %s.", x.Verdict, row.Trouble)
			}
		}
	}
	if called || coverage == (traffic.Coverage{}) {
		return
	}
	step := Step{"traffic", Pass, "no call to it was reported in the last minute"}
	if coverage.NotReporting > 0 {
		step.Text += "; not reporting: " + words.Plural(coverage.NotReporting, "proxy")
	}
	x.Steps = append(x.Steps, step)
}

func trafficText(row traffic.Row) string {
	parts := []string{fmt.Sprintf("%.1f attempts a second as %s, at %s", row.Rate, row.Service, row.Address)}
	if row.Trouble != "" {
		parts = append(parts, row.Trouble)
	} else {
		parts = append(parts, "none failed")
	}
	if row.P50 > 0 {
		parts = append(parts, fmt.Sprintf("half took under %.1f ms, and 99%% under %.1f ms", row.P50, row.P99))
	}
	if row.InProgress > 0 {
		parts = append(parts, fmt.Sprintf("%.1f in progress", row.InProgress))
	}
	return strings.Join(parts, "; ")
}

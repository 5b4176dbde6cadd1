package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

// Health sums up a service in a word.
type Health string

// The kinds of health. A drained instance does not make a service degraded.
const (
	Unserved Health = "no-endpoints"
	Degraded Health = "degraded"
	Healthy  Health = "healthy"
	Empty    Health = "empty"
)

var worstFirst = []Health{Unserved, Degraded, Healthy, Empty}

func healthOf(count catalog.Count) Health {
	switch {
	case count.Endpoints == 0 && count.Instances == 0 && !count.Static:
		return Empty
	case count.Endpoints == 0:
		return Unserved
	case len(count.EmptySubsets) > 0, !count.Static && (count.Silent > 0 || count.Endpoints+count.Drained < count.Instances):
		return Degraded
	}
	return Healthy
}

// Service is a name that traffic is routed by.
type Service struct {
	catalog.Count
	Health Health `json:"health"`
}

// Services is a page of services.
type Services struct {
	Services []Service `json:"services"`
	// Total counts all that match. Next, if set, is the value of after for the next page.
	Total int    `json:"total"`
	Next  string `json:"next,omitempty"`
}

func (a *API) listServices(_ context.Context, query url.Values) (Services, error) {
	limit, err := limitOf(query)
	if err != nil {
		return Services{}, err
	}
	search, after := searchOf(query), query.Get("after")
	var page Services
	for _, count := range a.opts.Catalog.Census() {
		if strings.Contains(count.Name, search) {
			page.Total++
			if count.Name > after {
				page.Services = append(page.Services, Service{count, healthOf(count)})
			}
		}
	}
	if query.Get("order") == "health" {
		slices.SortStableFunc(page.Services, func(a, b Service) int {
			return cmp.Compare(slices.Index(worstFirst, a.Health), slices.Index(worstFirst, b.Health))
		})
	} else if len(page.Services) > limit {
		page.Next = page.Services[limit-1].Name
	}
	page.Services = first(page.Services, limit)
	return page, nil
}

// ServiceReport says where a service's traffic goes.
type ServiceReport struct {
	Service
	Verdict string `json:"verdict"`
	// Policy is the effective one, as YAML.
	Policy string `json:"policy"`
	// Placements has those that get no traffic first, then the suspect ones.
	Placements      []catalog.Placement `json:"placements"`
	TotalPlacements int                 `json:"totalPlacements"`
	// Watchers are the proxies that subscribe to the service.
	Watchers Proxies `json:"watchers"`
}

func (a *API) explainService(ctx context.Context, query url.Values) (ServiceReport, error) {
	limit, err := limitOf(query)
	if err != nil {
		return ServiceReport{}, err
	}
	name := strings.ToLower(query.Get("name"))
	explained, found := a.opts.Catalog.Explain(name)
	counts := a.opts.Catalog.Census(name)
	if !found || len(counts) == 0 {
		return ServiceReport{}, jsonapi.NotFound("no service is named %q", name)
	}
	reach, err := a.reach(ctx, target{services: []string{name}})
	if err != nil {
		return ServiceReport{}, err
	}
	var policy strings.Builder
	encoder := yaml.NewEncoder(&policy)
	encoder.SetIndent(2)
	if err := encoder.Encode(explained.Policy); err != nil {
		return ServiceReport{}, err
	}
	placements := explained.Placements
	slices.SortStableFunc(placements, func(a, b catalog.Placement) int {
		return cmp.Or(cmp.Compare(b.Reason, a.Reason), cmp.Compare(b.Suspect, a.Suspect))
	})
	report := ServiceReport{
		Service: Service{counts[0], healthOf(counts[0])}, Policy: policy.String(),
		Placements: first(placements, limit), TotalPlacements: len(placements),
		Watchers: newProxies(reach.proxies, reach.unanswered, limit),
	}
	report.Verdict = serviceVerdict(report, placements, emptySubsets(counts[0], a.opts.Config().Policy))
	return report, nil
}

func serviceVerdict(r ServiceReport, placements []catalog.Placement, empty []EmptySubset) string {
	var verdict string
	switch {
	case r.Health == Empty:
		verdict = "No instance is registered, so proxies answer 503."
	case r.Health == Unserved:
		verdict = "It has no endpoint, so proxies answer 503."
	case r.Static:
		verdict = "Traffic goes to the policy's " + words.Plural(r.Endpoints, "static endpoint") + "."
	default:
		verdict = "Traffic goes to " + words.Share(r.Endpoints, r.Instances, "instance")
		if suspects := slices.DeleteFunc(slices.Clone(placements), func(p catalog.Placement) bool { return p.Suspect == "" }); len(suspects) > 0 {
			verdict += fmt.Sprintf(", %d of them suspect", len(suspects))
		}
		verdict += "."
	}
	for _, subset := range empty {
		verdict += " Subset " + subset.String() + "."
	}
	if r.Watchers.Total == 0 && len(r.Watchers.Unanswered) == 0 {
		return verdict + " No proxy subscribes to it."
	}
	return verdict + " " + r.Watchers.Summary()
}

package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"sort"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

// Services is a page of services.
type Services struct {
	Services []Service `json:"services"`
	// Total counts all that match. Next, if set, is the value of after for the next page.
	Total int    `json:"total"`
	Next  string `json:"next,omitempty"`
}

func (a *API) listServices(ctx context.Context, query url.Values) (Services, error) {
	limit, err := limitOf(query)
	if err != nil {
		return Services{}, err
	}
	search := searchOf(query)
	services := slices.DeleteFunc(a.judgeServices(ctx), func(s Service) bool { return !strings.Contains(s.Name, search) })
	cursorOf := func(s Service) string { return s.Name }
	if query.Get("order") == "health" {
		slices.SortStableFunc(services, func(a, b Service) int { return a.Health.rank() - b.Health.rank() })
		cursorOf = func(s Service) string { return strconv.Itoa(s.Health.rank()) + "/" + s.Name }
	}
	rest := services[sort.Search(len(services), func(i int) bool { return cursorOf(services[i]) > query.Get("after") }):]
	page := Services{Services: first(rest, limit), Total: len(services)}
	if len(rest) > limit {
		page.Next = cursorOf(rest[limit-1])
	}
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
	judged := a.judgeServices(ctx, name)
	if !found || len(judged) == 0 {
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
		Service: judged[0], Policy: policy.String(),
		Placements: first(placements, limit), TotalPlacements: len(placements),
		Watchers: newProxies(reach.proxies, reach.unanswered, limit),
	}
	report.Verdict = serviceVerdict(report, placements, emptySubsets(report.Count, a.opts.Config().Policy))
	return report, nil
}

func serviceVerdict(r ServiceReport, placements []catalog.Placement, empty []EmptySubset) string {
	var verdict string
	switch {
	case r.Health == Empty:
		verdict = "No instance is registered, so proxies answer 503."
	case r.Health == Unserved:
		verdict = "It has no endpoint, so proxies answer 503."
	case r.Endpoints == 0:
		verdict = "It has no endpoint in this region, so calls fail over to " + words.Plural(r.Failover, "endpoint") + " in others."
	case r.Static:
		verdict = "Traffic goes to the policy's " + words.Plural(r.Endpoints, "static endpoint") + "."
	default:
		verdict = "Traffic goes to " + words.Share(r.Endpoints, r.Instances, "instance")
		if suspects := slices.DeleteFunc(slices.Clone(placements), func(p catalog.Placement) bool { return p.Suspect == "" }); len(suspects) > 0 {
			verdict += fmt.Sprintf(", %d of them suspect", len(suspects))
		}
		verdict += "."
		if r.Failover > 0 {
			verdict += " If none can serve, calls fail over to " + words.Plural(r.Failover, "endpoint") + " in other regions."
		}
	}
	if _, byLeases := healthOf(r.Count); r.Reason != byLeases {
		verdict += fmt.Sprintf(" It is %s: %s.", r.Health, r.Reason)
	}
	for _, subset := range empty {
		verdict += " Subset " + subset.String() + "."
	}
	if r.Watchers.Total == 0 && len(r.Watchers.Unanswered) == 0 {
		return verdict + " No proxy subscribes to it."
	}
	return verdict + " " + r.Watchers.Summary()
}

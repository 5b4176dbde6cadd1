package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/xds"
)

var troubledFirst = []cluster.State{cluster.Rejecting, cluster.Behind, cluster.Disconnected, cluster.InSync}

// Proxies lists proxies from every node that answered, those in trouble first.
type Proxies struct {
	Proxies []cluster.Proxy `json:"proxies"`
	// Total counts all that match, as do Tally and Disconnected together.
	Total int `json:"total"`
	cluster.Tally
	Disconnected int                  `json:"disconnected"`
	Unanswered   []cluster.Unanswered `json:"unanswered"`
}

func newProxies(proxies []cluster.Proxy, unanswered []cluster.Unanswered, limit int) Proxies {
	slices.SortFunc(proxies, func(a, b cluster.Proxy) int {
		return cmp.Or(cmp.Compare(slices.Index(troubledFirst, a.State), slices.Index(troubledFirst, b.State)),
			cmp.Compare(a.ID, b.ID), cmp.Compare(a.Address, b.Address))
	})
	page := Proxies{Proxies: first(proxies, limit), Total: len(proxies), Unanswered: first(unanswered, MaxLimit)}
	for i, proxy := range proxies {
		page.Add(proxy.State)
		proxies[i].Reason = proxy.Trouble()
	}
	page.Disconnected = page.Total - page.InSync - page.Behind - page.Rejecting
	return page
}

// Summary counts the proxies in a sentence or two.
func (p Proxies) Summary() string {
	summary := words.Share(p.InSync, p.Total, "proxy") + " in sync"
	for i, n := range []int{p.Rejecting, p.Behind, p.Disconnected} {
		if n > 0 {
			summary += fmt.Sprintf(", %d %s", n, troubledFirst[i])
		}
	}
	if len(p.Unanswered) > 0 {
		summary += ". " + words.Plural(len(p.Unanswered), "node") + " did not answer"
	}
	return summary + "."
}

type proxyReport struct {
	Proxies []cluster.Proxy `json:"proxies"`
}

func (a *API) localProxies(_ context.Context, query url.Values) (proxyReport, error) {
	var report proxyReport
	for _, connected := range a.opts.XDS.Proxies() {
		if query.Has("recent") && time.Since(connected.Since) > 2*xds.AbsenceRemembered {
			continue
		}
		proxy := a.cluster.Describe(xds.Holding{Identity: connected.Identity, State: connected.State, Unanswered: connected.Unanswered})
		if i := slices.IndexFunc(connected.Types, func(t xds.TypeStatus) bool { return t.State == xds.Rejecting }); i >= 0 {
			rejected := connected.Types[i]
			proxy.Rejection = fmt.Sprintf("%v %s: %s", rejected.Type, rejected.Rejected, rejected.Rejection)
		}
		report.Proxies = append(report.Proxies, proxy)
	}
	for _, absent := range a.opts.XDS.Absent() {
		report.Proxies = append(report.Proxies, a.cluster.Describe(absent))
	}
	return report, nil
}

func (a *API) listProxies(ctx context.Context, query url.Values) (Proxies, error) {
	limit, err := limitOf(query)
	if err != nil {
		return Proxies{}, err
	}
	state, search := cluster.State(strings.ToLower(query.Get("state"))), searchOf(query)
	if state != "" && !slices.Contains(troubledFirst, state) {
		return Proxies{}, jsonapi.BadRequest("state must be one of %v, not %q", troubledFirst, state)
	}
	reports, unanswered, err := a.askProxies(ctx, nil)
	if err != nil {
		return Proxies{}, err
	}
	var proxies []cluster.Proxy
	for _, report := range reports {
		proxies = append(proxies, report.Proxies...)
	}
	proxies = slices.DeleteFunc(cluster.WithoutReturned(proxies), func(p cluster.Proxy) bool {
		return state != "" && p.State != state ||
			!strings.Contains(strings.ToLower(strings.Join([]string{p.ID, p.Cluster, p.Address, p.Role, p.Zone, p.Node}, " ")), search)
	})
	return newProxies(proxies, unanswered, limit), nil
}

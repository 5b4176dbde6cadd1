package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/xds"
)

// State is how a proxy stands with its configuration.
type State string

// The states. A disconnected proxy has stopped, or goes on routing by what it last had: a server cannot tell which.
const (
	Rejecting    State = "rejecting"
	Behind       State = "behind"
	Disconnected State = "disconnected"
	InSync       State = "in-sync"
)

var troubledFirst = []State{Rejecting, Behind, Disconnected, InSync}

func stateOf(state xds.State) State {
	return [...]State{xds.InSync: InSync, xds.Behind: Behind, xds.Rejecting: Rejecting}[state]
}

// Tally counts proxies by state.
type Tally struct {
	InSync    int `json:"inSync"`
	Behind    int `json:"behind"`
	Rejecting int `json:"rejecting"`
}

func (t *Tally) add(state State) {
	switch state {
	case InSync:
		t.InSync++
	case Behind:
		t.Behind++
	case Rejecting:
		t.Rejecting++
	}
}

// Proxy is an Envoy or a gRPC client.
type Proxy struct {
	ID      string `json:"id"`
	Cluster string `json:"cluster"`
	Address string `json:"address"`
	Client  string `json:"client"`
	Role    string `json:"role"`
	Zone    string `json:"zone,omitempty"`
	// Protocol is sotw or delta.
	Protocol xds.Variant `json:"protocol"`
	// Node is the server that it is connected to, and Since is when it connected.
	Node  string    `json:"node"`
	Since time.Time `json:"since"`
	State State     `json:"state"`
	// Rejection is the proxy's own text. Away is the time since it disconnected.
	Rejection string  `json:"rejection,omitempty"`
	Away      Seconds `json:"secondsAway,omitempty"`
	// Sends is set in an answer about one instance.
	Sends Sends `json:"sends,omitempty"`
}

// Trouble says what keeps a proxy from being in sync.
func (p Proxy) Trouble() string {
	switch p.State {
	case Rejecting:
		return "rejected the update: " + p.Rejection
	case Behind:
		return "has not acknowledged the update"
	case Disconnected:
		return fmt.Sprintf("disconnected %s ago", p.Away)
	}
	return ""
}

// Proxies lists proxies from every node that answered, those in trouble first.
type Proxies struct {
	Proxies []Proxy `json:"proxies"`
	// Total counts all that match, as do Tally and Disconnected together.
	Total int `json:"total"`
	Tally
	Disconnected int          `json:"disconnected"`
	Unanswered   []Unanswered `json:"unanswered"`
}

func newProxies(proxies []Proxy, unanswered []Unanswered, limit int) Proxies {
	slices.SortFunc(proxies, func(a, b Proxy) int {
		return cmp.Or(cmp.Compare(slices.Index(troubledFirst, a.State), slices.Index(troubledFirst, b.State)),
			cmp.Compare(a.ID, b.ID), cmp.Compare(a.Address, b.Address))
	})
	page := Proxies{Proxies: first(proxies, limit), Total: len(proxies), Unanswered: first(unanswered, MaxLimit)}
	for _, proxy := range proxies {
		page.add(proxy.State)
	}
	page.Disconnected = page.Total - page.InSync - page.Behind - page.Rejecting
	return page
}

// Summary counts the proxies in a sentence or two.
func (p Proxies) Summary() string {
	summary := share(p.InSync, p.Total, "proxy") + " in sync"
	for i, n := range []int{p.Rejecting, p.Behind, p.Disconnected} {
		if n > 0 {
			summary += fmt.Sprintf(", %d %s", n, troubledFirst[i])
		}
	}
	if len(p.Unanswered) > 0 {
		summary += ". " + Plural(len(p.Unanswered), "node") + " did not answer"
	}
	return summary + "."
}

type proxyReport struct {
	Proxies []Proxy `json:"proxies"`
}

func (a *API) localProxies(context.Context, url.Values) (proxyReport, error) {
	var report proxyReport
	for _, connected := range a.opts.XDS.Proxies() {
		proxy := a.describeProxy(xds.Holding{Identity: connected.Identity, State: connected.State})
		if i := slices.IndexFunc(connected.Types, func(t xds.TypeStatus) bool { return t.State == xds.Rejecting }); i >= 0 {
			rejected := connected.Types[i]
			proxy.Rejection = fmt.Sprintf("%v %s: %s", rejected.Type, rejected.Rejected, rejected.Rejection)
		}
		report.Proxies = append(report.Proxies, proxy)
	}
	for _, absent := range a.opts.XDS.Absent() {
		report.Proxies = append(report.Proxies, a.describeProxy(absent))
	}
	return report, nil
}

func (a *API) describeProxy(h xds.Holding) Proxy {
	proxy := Proxy{
		ID: h.Node, Cluster: h.Cluster, Address: h.Address, Client: h.Profile.Client, Role: h.Profile.Role, Zone: h.Profile.Zone,
		Protocol: h.Variant, Node: a.opts.Name, Since: h.Since, State: stateOf(h.State), Rejection: h.Rejection,
	}
	if !h.Left.IsZero() {
		proxy.State, proxy.Away = Disconnected, secondsOf(time.Since(h.Left))
	}
	return proxy
}

// withoutReturned drops the record of a lost connection where the proxy has made a later one, to any node.
func withoutReturned(proxies []Proxy) []Proxy {
	latest := map[[2]string]time.Time{}
	for _, p := range proxies {
		if origin := xds.Origin(p.ID, p.Address); p.Since.After(latest[origin]) {
			latest[origin] = p.Since
		}
	}
	return slices.DeleteFunc(proxies, func(p Proxy) bool {
		return p.State == Disconnected && p.Since.Before(latest[xds.Origin(p.ID, p.Address)])
	})
}

func (a *API) listProxies(ctx context.Context, query url.Values) (Proxies, error) {
	limit, err := limitOf(query)
	if err != nil {
		return Proxies{}, err
	}
	state, search := State(strings.ToLower(query.Get("state"))), searchOf(query)
	if state != "" && !slices.Contains(troubledFirst, state) {
		return Proxies{}, badRequest("state must be one of %v, not %q", troubledFirst, state)
	}
	reports, unanswered, err := a.askProxies(ctx, nil)
	if err != nil {
		return Proxies{}, err
	}
	var proxies []Proxy
	for _, report := range reports {
		proxies = append(proxies, report.Proxies...)
	}
	proxies = slices.DeleteFunc(withoutReturned(proxies), func(p Proxy) bool {
		return state != "" && p.State != state ||
			!strings.Contains(strings.ToLower(strings.Join([]string{p.ID, p.Cluster, p.Address, p.Role, p.Zone, p.Node}, " ")), search)
	})
	return newProxies(proxies, unanswered, limit), nil
}

package protection

import (
	"context"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Proposal is the allow list that would let through the calls that have been seen.
type Proposal struct {
	Service string `json:"service"`
	// Allow keeps the present entries as they are, and adds one for each other caller.
	Allow []Entry `json:"allow"`
	// Refused are the apps that the present list turns away altogether. Having tried earns them no entry.
	Refused []string `json:"refused"`
	// Enforcing says that the present list is no dry run.
	Enforcing bool `json:"enforcing"`
	// Since is how far back the calls go. Proxies says how many report theirs.
	Since      time.Time            `json:"since"`
	Proxies    traffic.Coverage     `json:"proxies"`
	Unanswered []cluster.Unanswered `json:"unanswered"`
}

// Entry is one line of a Proposal.
type Entry struct {
	App        string   `json:"app"`
	Methods    []string `json:"methods,omitempty"`
	PathPrefix string   `json:"pathPrefix,omitempty"`
	// New says that the present list lacks it. LastCall is zero if none was seen.
	New      bool      `json:"new,omitempty"`
	LastCall time.Time `json:"lastCall,omitzero"`
	// Exceeded is when the app last made a call that its entries do not cover.
	Exceeded time.Time `json:"exceeded,omitzero"`
	// Uncertified says that some of its proxies have no certificate, so that no entry can match their calls.
	Uncertified bool `json:"uncertified,omitempty"`
}

func (i *Inspector) propose(ctx context.Context, query url.Values) (Proposal, error) {
	service, connected, err := i.inspect(ctx, query)
	if err != nil {
		return Proposal{}, err
	}
	// Callers of the services that share its instances meet its list too.
	var seen traffic.Callers
	for name := range policiesOf(service) {
		callers, err := i.opts.Traffic.Callers(ctx, name)
		if err != nil {
			return Proposal{}, err
		}
		callers.Callers = append(callers.Callers, seen.Callers...)
		seen = callers
	}
	refusals, _ := i.opts.Traffic.Refusals(ctx, service.Name) // seen names the nodes that do not answer
	return proposal(service, seen, refusals, connected.certificates), nil
}

func proposal(service catalog.Guarded, seen traffic.Callers, refusals []traffic.Refusal, certificates map[string]tally) Proposal {
	p := Proposal{
		Service: service.Name, Allow: []Entry{}, Refused: []string{}, Enforcing: service.Policy.Refuses(),
		Since: seen.Since, Proxies: seen.Proxies, Unanswered: seen.Unanswered,
	}
	last, exceeded := map[string]time.Time{}, map[string]time.Time{}
	note := func(times map[string]time.Time, app string, at time.Time) {
		if at.After(times[app]) && address.IsName(app) {
			times[app] = at
		}
	}
	for _, caller := range seen.Callers {
		note(last, caller.Name, caller.Last)
	}
	for _, refusal := range refusals {
		if note(last, refusal.Caller, refusal.Last); refusal.Reason != traffic.OverLimit {
			note(exceeded, refusal.Caller, refusal.Last)
		}
	}
	list := service.Policy.Allow
	for _, allowed := range list {
		app := strings.ToLower(allowed.App)
		entry := Entry{App: allowed.App, Methods: allowed.Methods, PathPrefix: allowed.PathPrefix, LastCall: last[app], Uncertified: certificates[app].Without > 0}
		if !allowed.CoversAll() {
			entry.Exceeded = exceeded[app]
		}
		p.Allow = append(p.Allow, entry)
	}
	for _, app := range slices.Sorted(maps.Keys(last)) {
		covered := slices.ContainsFunc(list, func(entry policy.Allowed) bool {
			return entry.Names(app) && (entry.App != policy.AnyApp || entry.CoversAll() || exceeded[app].IsZero())
		})
		switch {
		case covered:
		case p.Enforcing && certificates[app].Without == 0:
			p.Refused = append(p.Refused, app)
		default:
			p.Allow = append(p.Allow, Entry{App: app, New: true, LastCall: last[app], Uncertified: certificates[app].Without > 0})
		}
	}
	return p
}

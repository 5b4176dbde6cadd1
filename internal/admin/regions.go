package admin

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/region"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

// Regions is a node's own region, and its copies of the others.
type Regions struct {
	Own    string          `json:"own,omitempty"`
	Remote []region.Status `json:"remote"`
}

// ServeRegions adds the regions to the status, and gives them a route. Call it before serving.
func (a *API) ServeRegions(remote region.Regions) {
	own := strings.ToLower(a.opts.Config().Region)
	Handle(a, http.MethodGet, "regions", auth.Read, func(context.Context, url.Values) (Regions, error) {
		return Regions{Own: own, Remote: remote.Status()}, nil
	})
	a.AddFacts(func() (facts []Fact) {
		if own != "" {
			facts = append(facts, Fact{"region", own})
		}
		for _, r := range remote.Status() {
			if r.Problem == "" {
				facts = append(facts, Fact{"remote region", fmt.Sprintf("%s: %s, synced %s ago", r.Name, words.Plural(r.Instances, "instance"), ageOf(r))})
			}
		}
		return facts
	})
	a.AddWarnings(func() []Warning {
		statuses := remote.Status()
		lines := append(staleRegions(statuses), a.unfollowedRegions(own, statuses)...)
		if len(lines) == 0 {
			return nil
		}
		return []Warning{{Kind: "region problem", Tone: Caution, Title: "What this node knows of another region is not up to date", Lines: lines}}
	})
}

func ageOf(r region.Status) string { return words.Span(time.Since(r.SyncedAt)) }

func staleRegions(statuses []region.Status) (lines []string) {
	for _, r := range statuses {
		switch {
		case r.Problem == "":
		case r.SyncedAt.IsZero():
			lines = append(lines, fmt.Sprintf("%s: not copied since this node started: %s", r.Name, r.Problem))
		default:
			lines = append(lines, fmt.Sprintf("%s: keeping its %s from %s ago: %s", r.Name, words.Plural(r.Instances, "instance"), ageOf(r), r.Problem))
		}
	}
	return lines
}

// unfollowedRegions covers what loading the policy cannot: a node with no config file, or one that is yet to restart.
func (a *API) unfollowedRegions(own string, followed []region.Status) (lines []string) {
	for _, name := range a.opts.Config().Policy.FailoverRegions() {
		if name != own && !slices.ContainsFunc(followed, func(r region.Status) bool { return r.Name == name }) {
			lines = append(lines, name+": the policy fails over to it, but it was not under regions when this node started")
		}
	}
	return lines
}

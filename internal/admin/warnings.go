package admin

import (
	"fmt"
	"slices"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

var gravestFirst = []Tone{Bad, Caution, Info, Neutral, Good}

func (a *API) warnings(s Status) []Warning {
	warnings := slices.Concat(nodeWarnings(s), clusterWarnings(s.Cluster), []Warning{s.Preservation.warning(s.Now)}, policyWarnings(s))
	for _, source := range a.warners {
		warnings = append(warnings, source()...)
	}
	warnings = slices.DeleteFunc(warnings, func(w Warning) bool { return len(w.Lines) == 0 })
	slices.SortStableFunc(warnings, func(a, b Warning) int {
		return slices.Index(gravestFirst, a.Tone) - slices.Index(gravestFirst, b.Tone)
	})
	return warnings
}

func nodeWarnings(s Status) (warnings []Warning) {
	if s.NotReady != "" {
		warnings = append(warnings, Warning{Kind: "not ready", Tone: Info, Title: "This node is not serving yet, so its lists may be incomplete", Lines: []string{s.NotReady}})
	}
	if s.StoreProblem != "" {
		warnings = append(warnings, Warning{Kind: "store problem", Tone: Bad, Title: "Changes are served from memory, and are not reaching the disk", Lines: []string{s.StoreProblem}})
	}
	return warnings
}

func clusterWarnings(c cluster.Status) []Warning {
	members := Warning{Kind: "cluster problem", Tone: Caution, Title: "Not every member is healthy"}
	if c.Problem != "" {
		members.Tone, members.Title, members.Lines = Bad, "This node's copy may be out of date", []string{c.Problem}
	}
	differing := Warning{Kind: "policy differs", Tone: Caution, Title: "The policy differs between nodes"}
	for _, m := range c.Members {
		if m.Problem != "" {
			members.Lines = append(members.Lines, fmt.Sprintf("member %s: %s", m.Name, m.Problem))
		}
		if m.PolicyDiffers {
			differing.Lines = append(differing.Lines, fmt.Sprintf("member %s has another policy, so its proxies may route differently", m.Name))
		}
	}
	return []Warning{members, differing}
}

func policyWarnings(s Status) []Warning {
	mistakes := Warning{Kind: "config problem", Tone: Caution, Title: "Part of the configuration is not in force"}
	for _, problem := range s.ConfigProblems {
		mistakes.Lines = append(mistakes.Lines, problem.Error())
	}
	subsets := Warning{Kind: "empty subset", Tone: Caution, Title: "A route leads to a subset with no instance"}
	for _, subset := range s.EmptySubsets {
		subsets.Lines, subsets.Services = append(subsets.Lines, subset.String()), append(subsets.Services, subset.Service)
	}
	subsets.Services = slices.Compact(subsets.Services)
	return []Warning{mistakes, subsets}
}

func (a *API) facts(s Status) []Fact {
	facts := []Fact{{"policy", s.PolicyDigest}}
	if !s.Cluster.SyncedAt.IsZero() {
		facts = append(facts, Fact{"synced", words.Span(s.Now.Sub(s.Cluster.SyncedAt)) + " ago"})
	}
	if s.Lapsed > 0 {
		facts = append(facts, Fact{"drained and gone", words.Plural(s.Lapsed, "instance") + "; list them with: rollcall instances --only drained"})
	}
	if p := s.Preservation; p.On {
		facts = append(facts, Fact{"self-preservation", fmt.Sprintf("on: %d of %d leases have fallen silent", p.Fallen, p.Total)})
	}
	for _, source := range a.informers {
		facts = append(facts, source()...)
	}
	return facts
}

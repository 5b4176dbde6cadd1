package snapshot

import (
	"slices"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// subsetGroups puts a subset's members first and the other instances after them, so that its share falls back on
// those even before its dead members' leases end. Instances that a split gives 0% come last of all.
func (s Service) subsetGroups(subset map[string]string, endpoints []Endpoint) [][]Endpoint {
	if subset == nil {
		return [][]Endpoint{endpoints}
	}
	members, others := partition(endpoints, func(e Endpoint) bool { return e.Has(subset) })
	if !*s.Policy.SubsetFallback {
		return [][]Endpoint{members}
	}
	idle, others := s.partitionIdle(others)
	return withoutEmpty([][]Endpoint{members, others, idle})
}

// partitionIdle sets apart the members of the subsets that some split gives 0%.
func (s Service) partitionIdle(endpoints []Endpoint) (idle, others []Endpoint) {
	var subsets []map[string]string
	for _, route := range s.Policy.Routes {
		for name, weight := range route.Split {
			if weight == 0 {
				subsets = append(subsets, s.Policy.Subsets[name])
			}
		}
	}
	return partition(endpoints, func(e Endpoint) bool { return slices.ContainsFunc(subsets, e.Has) })
}

// DirectEndpoints picks those for callers with no proxy, whose requests no route can look at: where the route that
// matches every request leads. If that names no subset, it is all but those that another route gives 0%.
func (s Service) DirectEndpoints(endpoints []Endpoint) []Endpoint {
	if endpoints = s.withoutTrial(endpoints); len(s.Policy.Subsets) == 0 {
		return endpoints
	}
	var weights map[string]int
	if i := slices.IndexFunc(s.Policy.Routes, policy.Route.MatchesAll); i >= 0 {
		weights = s.Policy.Routes[i].Weights()
	}
	if len(weights) == 0 {
		if _, others := s.partitionIdle(endpoints); len(others) > 0 {
			return others
		}
		return endpoints
	}
	routed := map[Endpoint]bool{}
	for name, weight := range weights {
		if groups := s.subsetGroups(s.Policy.Subsets[name], endpoints); weight > 0 && len(groups) > 0 {
			for _, e := range groups[0] {
				routed[e] = true
			}
		}
	}
	direct, _ := partition(endpoints, func(e Endpoint) bool { return routed[e] })
	return direct
}

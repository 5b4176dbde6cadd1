package snapshot

import (
	"cmp"
	"slices"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// NoSuchZone stands for every zone that has no endpoint. No zone has the name, since zones are valid UTF-8.
const NoSuchZone = "\xff"

// ByRegion groups endpoints in the order in which regions are used. The local group is first, even if it is empty.
func (s Service) ByRegion(endpoints []Endpoint) [][]Endpoint {
	if len(s.Policy.Failover) == 0 {
		return [][]Endpoint{endpoints}
	}
	regions := make([][]Endpoint, 1+len(s.Policy.Failover))
	for _, e := range endpoints {
		rank := s.Policy.FailoverRank(e.Region)
		regions[rank] = append(regions[rank], e)
	}
	return regions
}

// failoverTiers follow the local ones. A zone's name means nothing in another region, so each is used whole.
func (b assignmentBuilder) failoverTiers(regions [][]Endpoint) (tiers [][]Endpoint) {
	for _, region := range regions {
		tiers = append(tiers, b.subsetGroups(b.subset, region)...)
	}
	return withoutEmpty(tiers)
}

// attemptsPerTier is how many attempts a request makes in one tier before it moves to the next. With failover the
// next may be another region, which one dead instance is no reason to use. The retries must still last to reach it.
func attemptsPerTier(p *policy.Settings, usual int) int {
	if len(p.Failover) == 0 {
		return usual
	}
	retries := *p.Retries.Count
	return max(min(max(retries/3, 2), retries), 1)
}

// nearerRegion orders two endpoints with one address.
func (s Service) nearerRegion(a, b Endpoint) int {
	return cmp.Compare(s.Policy.FailoverRank(a.Region), s.Policy.FailoverRank(b.Region))
}

// FirstServing returns the endpoints of the first region that has any.
func FirstServing(regions [][]Endpoint) []Endpoint {
	return regions[max(slices.IndexFunc(regions, func(region []Endpoint) bool { return len(region) > 0 }), 0)]
}

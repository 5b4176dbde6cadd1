package policy

import (
	"slices"
	"strings"
)

// MaxFailover bounds the priorities of a cluster.
const MaxFailover = 8

// FailoverRank is 0 for the local region, whose name is empty, and counts up through Failover. It is -1 for any other.
func (s *Settings) FailoverRank(region string) int {
	if region == "" {
		return 0
	}
	if i := slices.IndexFunc(s.Failover, func(name string) bool { return strings.EqualFold(name, region) }); i >= 0 {
		return i + 1
	}
	return -1
}

// FailoverRegions lists, in order and in lower case, the regions that any service may use.
func (p *Policy) FailoverRegions() []string {
	names := slices.Clone(p.unnamed.Failover)
	for _, service := range p.services {
		names = append(names, service.Failover...)
	}
	for i, name := range names {
		names[i] = strings.ToLower(name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (s Settings) checkFailover(c checker) {
	c.require(len(s.Failover) <= MaxFailover, "lists more than %d regions", MaxFailover)
	for i, region := range s.Failover {
		c.index(i).name(region)
		c.index(i).require(region == "" || s.FailoverRank(region) == i+1, "%s is listed twice", region)
	}
}

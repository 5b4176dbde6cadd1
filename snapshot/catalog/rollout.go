package catalog

import (
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// Fleet is a service's instances by version.
type Fleet struct {
	// Stable is the plan's, or what stands in for it until something has been decided.
	Stable []string
	// Versions are sorted by name.
	Versions []VersionCount
}

// VersionCount is the instances that have one version.
type VersionCount struct {
	Version   string
	Instances int
	// Weight is that of the instances that are fit to get calls, and Since is when the last of them registered.
	Weight uint64
	Since  int64
	// Share is its fraction of the calls.
	Share float64
}

// SetRolloutPlans replaces the plans of all services.
func (c *Catalog) SetRolloutPlans(plans map[string]*snapshot.RolloutPlan) {
	c.mu.Lock()
	defer c.mu.Unlock()
	b, now := c.newBatch(), time.Now()
	for _, named := range []map[string]*snapshot.RolloutPlan{c.plans, plans} {
		for name := range named {
			if s := c.services[name]; s != nil && !reflect.DeepEqual(s.Plan, plans[name]) {
				b.touch(name, now)
				s.Plan = plans[name]
			}
		}
	}
	c.plans = plans
	b.publish()
}

// Fleet is empty unless the service has a rollout and a plan. Its slices are shared, and must not be modified.
func (c *Catalog) Fleet(name string) Fleet {
	c.catchUp()
	c.mu.RLock()
	defer c.mu.RUnlock()
	s := c.services[name]
	if s == nil || s.Policy.Rollout == nil || s.Plan == nil {
		return Fleet{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.fleet == nil {
		s.choose(surroundings{c})
		s.fleet = s.countVersions()
	}
	return *s.fleet
}

func (s *service) countVersions() *Fleet {
	counts := map[string]*VersionCount{}
	for _, member := range s.members {
		version := snapshot.VersionOf(member, s.Policy.Rollout)
		if counts[version] == nil {
			counts[version] = &VersionCount{Version: version}
		}
		count := counts[version]
		if count.Instances++; member.Unfit == "" {
			count.Weight, count.Since = count.Weight+uint64(member.Weight), max(count.Since, member.Since)
		}
	}
	shares := s.Shares(s.endpoints)
	for _, e := range s.endpoints {
		counts[snapshot.VersionOf(e.Candidate, s.Policy.Rollout)].Share += shares.Of(e)
	}
	fleet := &Fleet{Stable: shares.Stable}
	for _, version := range slices.Sorted(maps.Keys(counts)) {
		fleet.Versions = append(fleet.Versions, *counts[version])
	}
	return fleet
}

// idleRetired counts the fit instances of retired versions that are no endpoints. The caller has chosen those.
func (s *service) idleRetired() (idle int) {
	if s.Policy.Rollout == nil || s.Plan == nil || len(s.Plan.Retired) == 0 {
		return 0
	}
	retired := func(c *snapshot.Candidate) bool {
		return c.Unfit == "" && slices.Contains(s.Plan.Retired, snapshot.VersionOf(c, s.Policy.Rollout))
	}
	for _, member := range s.members {
		if retired(member) {
			idle++
		}
	}
	for _, e := range s.endpoints {
		if retired(e.Candidate) {
			idle--
		}
	}
	return idle
}

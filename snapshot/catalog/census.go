package catalog

import (
	"net/netip"
	"slices"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
)

// Count sums up a service. Its Zones and EmptySubsets are shared, so nothing may modify them.
type Count struct {
	Name string `json:"name"`
	// Instances are registered. Up of them have that status, Drained have an override, and Silent are overdue.
	Instances int `json:"instances"`
	Up        int `json:"up"`
	Drained   int `json:"drained"`
	Silent    int `json:"silent"`
	// Suspects are the silent ones, and those that have left a call unanswered.
	Suspects int `json:"suspects"`
	// Retired ones are UP, and get no traffic because a rollout has replaced their version.
	Retired int `json:"retired,omitempty"`
	// Endpoints get traffic. They are the policy's, not instances, if Static is set.
	Endpoints int  `json:"endpoints"`
	Static    bool `json:"static,omitempty"`
	// Failover counts the endpoints in other regions, which Endpoints leaves out.
	Failover int `json:"failover,omitempty"`
	// Zones counts the endpoints in each zone. Those with none are under the empty name.
	Zones map[string]int `json:"zones"`
	// EmptySubsets are those that a route gives a share of requests, and that have no endpoint.
	EmptySubsets []string `json:"emptySubsets,omitempty"`
}

// Census counts the named services, or all of them in order. It lets changes in between one service and the next.
func (c *Catalog) Census(names ...string) []Count {
	if names == nil {
		names = c.Services()
	} else {
		c.catchUp()
	}
	counts := make([]Count, 0, len(names))
	for _, name := range names {
		if count, found := c.count(name); found {
			counts = append(counts, count)
		}
	}
	return counts
}

func (c *Catalog) count(name string) (Count, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	s := c.services[name]
	if s == nil {
		return Count{}, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counted == nil {
		s.choose(surroundings{c})
		s.counted = s.count()
	}
	return *s.counted, true
}

func (s *service) count() *Count {
	count := &Count{Name: s.Name, Instances: len(s.members), Static: s.static != nil, Zones: map[string]int{}}
	for _, member := range s.members {
		if member.Up {
			count.Up++
		} else if member.Drained {
			count.Drained++
		}
		if member.Suspect {
			count.Silent++
		}
		if member.Suspect || member.Suspicion != 0 {
			count.Suspects++
		}
	}
	count.Failover = len(s.withFailover) - len(s.endpoints)
	for _, endpoint := range s.endpoints {
		count.Endpoints++
		count.Zones[endpoint.ZoneName]++
	}
	for _, route := range s.Policy.Routes {
		for subset, weight := range route.Weights() {
			member := func(e snapshot.Endpoint) bool { return e.Has(s.Policy.Subsets[subset]) }
			if weight > 0 && !slices.Contains(count.EmptySubsets, subset) && !slices.ContainsFunc(s.endpoints, member) {
				count.EmptySubsets = append(count.EmptySubsets, subset)
			}
		}
	}
	slices.Sort(count.EmptySubsets)
	count.Retired = s.idleRetired()
	return count
}

// readInstance calls read under the lock, if there is such an instance.
func (c *Catalog) readInstance(key workload.Key, read func(*snapshot.Candidate)) {
	c.catchUp()
	c.mu.RLock()
	defer c.mu.RUnlock()
	if candidate := c.candidates[key]; candidate != nil {
		read(candidate)
	}
}

// Addresses returns everything that a proxy would dial to reach an instance, whether or not it is an endpoint now.
func (c *Catalog) Addresses(key workload.Key) (addresses []netip.AddrPort) {
	c.readInstance(key, func(candidate *snapshot.Candidate) {
		for name := range routable(candidate) {
			host := candidate.Host(c.services[name].Policy)
			ips := []netip.Addr{host.IP}
			if host.Name != "" {
				ips, _ = c.resolver.addresses(host.Name) // a name with no address has never been dialled
			}
			for _, ip := range ips {
				if candidate.Port != 0 && ip.IsValid() && address.Check(ip, candidate.Registrant) == nil {
					addresses = append(addresses, netip.AddrPortFrom(ip, candidate.Port), netip.AddrPortFrom(ip, candidate.GRPCPort))
					if candidate.MeshPort != 0 {
						addresses = append(addresses, netip.AddrPortFrom(ip, candidate.MeshPort))
					}
				}
			}
		}
	})
	return slices.Compact(addresses)
}

// Clusters returns the names under which a proxy may hold a service's endpoints: those of the policy, and any
// that a proxy still watches from an earlier one.
func (c *Catalog) Clusters(service string) []string {
	names := append(c.watches.assignmentNames(service), service)
	c.mu.RLock()
	defer c.mu.RUnlock()
	if s := c.services[service]; s != nil {
		for name := range s.ClusterNames {
			names = append(names, name.String())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

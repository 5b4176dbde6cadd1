package catalog

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Report says where a service's traffic goes.
type Report struct {
	Name string
	// Policy is the effective one, with defaults filled in. Its tags are for YAML.
	Policy *policy.Service
	// Placements are sorted by instance.
	Placements []Placement
}

// Placement is one instance's part in one service: an endpoint, or the reason why it is none.
type Placement struct {
	Service string `json:"service"`
	// Instance has no App for a static endpoint.
	Instance workload.Key `json:"instance"`
	Reason   string       `json:"reason,omitempty"`
	// Suspect, if set, is why each proxy checks the endpoint, and calls it only while it answers.
	Suspect string `json:"suspect,omitempty"`
	// Avoided says that proxies do not check this suspect, and call it only while they have no other.
	Avoided bool `json:"avoided,omitempty"`

	Address  netip.AddrPort `json:"address,omitzero"`
	GRPCPort uint16         `json:"grpcPort,omitempty"`
	TLS      bool           `json:"tls,omitempty"`
	Zone     string         `json:"zone,omitempty"`
	Region   string         `json:"region,omitempty"`
	Weight   uint32         `json:"weight,omitempty"`
	Subsets  []string       `json:"subsets,omitempty"`
}

// Routed reports whether the instance is an endpoint.
func (p Placement) Routed() bool { return p.Reason == "" }

// Services lists, in order, the names that have a cluster.
func (c *Catalog) Services() []string {
	c.catchUp()
	c.mu.RLock()
	defer c.mu.RUnlock()
	return slices.Sorted(maps.Keys(c.services))
}

// Explain reports on a service, named in any letter case, if there is one.
func (c *Catalog) Explain(name string) (Report, bool) {
	c.catchUp()
	c.mu.RLock()
	defer c.mu.RUnlock()
	s := c.services[strings.ToLower(name)]
	if s == nil {
		return Report{}, false
	}
	return Report{Name: s.Name, Policy: s.Policy, Placements: c.placements(s)}, true
}

// ExplainInstance returns an instance's part in each of its services. It is empty if there is no such instance.
func (c *Catalog) ExplainInstance(key workload.Key) (placements []Placement) {
	c.readInstance(key, func(candidate *snapshot.Candidate) {
		for _, name := range candidate.Services {
			if s := c.services[name]; s != nil {
				placements = append(placements, slices.DeleteFunc(c.placements(s), func(p Placement) bool { return p.Instance != key })...)
			} else {
				placements = append(placements, Placement{Service: name, Instance: key, Reason: "a service's name must be " + address.NameRule})
			}
		}
	})
	return placements
}

func (c *Catalog) placements(s *service) []Placement {
	var placements []Placement
	endpoints, skipped := s.Endpoints(s.candidates(), surroundings{c})
	for _, e := range endpoints {
		placements = append(placements, routed(s.Service, e))
	}
	for candidate, reason := range skipped {
		placements = append(placements, Placement{Service: s.Name, Instance: candidate.Key, Reason: reason.Error()})
	}
	if s.static != nil {
		for _, member := range s.members {
			placements = append(placements, Placement{Service: s.Name, Instance: member.Key, Reason: "the policy gives the service static endpoints"})
		}
	}
	slices.SortStableFunc(placements, func(a, b Placement) int { return a.Instance.Compare(b.Instance) })
	return placements
}

func routed(s snapshot.Service, e snapshot.Endpoint) Placement {
	placement := Placement{Service: s.Name, Instance: e.Key, Address: e.Addr(), TLS: e.TLS, Zone: e.ZoneName, Region: e.Region, Weight: e.Weight, Suspect: e.Doubt}
	if placement.Avoided = e.Suspicion.Avoided(); placement.Avoided || !e.Suspect {
		placement.Suspect = e.Suspicion.Reason()
	}
	if e.HasGRPCPort() {
		placement.GRPCPort = e.GRPCPort
	}
	for name, wanted := range s.Policy.Subsets {
		if e.Has(wanted) {
			placement.Subsets = append(placement.Subsets, name)
		}
	}
	slices.Sort(placement.Subsets)
	return placement
}

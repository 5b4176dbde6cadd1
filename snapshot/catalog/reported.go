package catalog

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Reported is what the calls in a proxy's report went to.
type Reported struct {
	Service string
	// Instance is zero if the report names no endpoint that the service has now.
	Instance workload.Key
	Version  string
	// Siblings is equal for the instances of a service that stand in for each other.
	Siblings  string
	TLS       bool
	Suspicion snapshot.Suspicion
}

// versionLabel names the label by which a service's traffic is told apart, and whether each value gets a set share.
func versionLabel(p *policy.Service) (label string, hasShares bool) {
	if p.Rollout != nil {
		return p.Rollout.By, true
	}
	return "version", false
}

// Reported finds the service and the instance of an outcome. It fails if there is no such service.
func (c *Catalog) Reported(o snapshot.Outcome) (Reported, bool) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if o.Cluster == "" { // the proxy refused the request before routing it
		if i := slices.IndexFunc(c.config.viewPorts, func(v snapshot.ViewPort) bool { return v.Port == o.ViewPort }); i >= 0 {
			o.Cluster = c.config.viewPorts[i].Service
		}
	}
	s, name := c.owner(o.Cluster)
	if s == nil {
		return Reported{}, false
	}
	if member := c.endpointAt(s, o.Endpoint); member != nil {
		reported := s.reported(member)
		reported.TLS = member.TLS || member.MeshPort == o.Endpoint.Port()
		return reported, true
	}
	label, _ := versionLabel(s.Policy)
	has := func(m *snapshot.Candidate) bool { return snapshot.VersionText(m.Labels.Get(label)) == o.Version }
	if o.Version == "" || (s.Plan == nil || !s.Plan.Knows(o.Version)) && !slices.ContainsFunc(s.members, has) {
		o.Version = s.Policy.Subsets[name.Subset][label]
	}
	return Reported{Service: s.Name, Version: snapshot.VersionText(o.Version)}, true
}

func (s *service) reported(member *snapshot.Candidate) Reported {
	label, _ := versionLabel(s.Policy)
	version := snapshot.VersionText(member.Labels.Get(label))
	if member.Region != "" {
		version += "@" + member.Region // a rollout is judged by this region's instances alone
	}
	return Reported{
		Service: s.Name, Instance: member.Key, Version: version,
		Siblings: s.siblingGroup(member), Suspicion: member.Suspicion,
	}
}

// siblingGroup keeps apart the instances that routes do, so that no suspicion takes a subset's or a version's share.
func (s *service) siblingGroup(member *snapshot.Candidate) string {
	var parts []string
	for name, wanted := range s.Policy.Subsets {
		if member.Has(wanted) {
			parts = append(parts, name)
		}
	}
	slices.Sort(parts)
	if label, hasShares := versionLabel(s.Policy); hasShares {
		parts = append(parts, member.Labels.Get(label))
	}
	if s.Policy.Zones.Mode == policy.OnlyZone {
		parts = append(parts, member.ZoneName)
	}
	if member.Region != "" {
		parts = append(parts, member.Region)
	}
	return strings.Join(parts, "\x00")
}

// endpointAt returns the instance that has any of its ports at an address, or nil. The caller holds the lock.
func (c *Catalog) endpointAt(s *service, addr netip.AddrPort) *snapshot.Candidate {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.choose(surroundings{c})
	if i, found := slices.BinarySearchFunc(s.withFailover, addr, func(e snapshot.Endpoint, to netip.AddrPort) int { return e.Addr().Compare(to) }); found {
		return s.withFailover[i].Candidate
	}
	first, _ := slices.BinarySearchFunc(s.withFailover, addr.Addr(), func(e snapshot.Endpoint, to netip.Addr) int { return e.IP.Compare(to) })
	for _, e := range s.withFailover[first:] {
		if e.IP != addr.Addr() {
			break
		}
		if e.GRPCPort == addr.Port() || e.MeshPort == addr.Port() {
			return e.Candidate
		}
	}
	return nil
}

// reportedOwner is owner for a cluster's StatName, which is what access log entries have.
func (c *Catalog) reportedOwner(cluster string) (*service, snapshot.ClusterName) {
	s, name := c.owner(cluster)
	if s == nil && strings.Contains(name.Service, "_") {
		for _, dotted := range c.services {
			if snapshot.StatName(dotted.Name) == name.Service {
				return dotted, name
			}
		}
	}
	return s, name
}

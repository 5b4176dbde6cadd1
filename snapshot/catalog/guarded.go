package catalog

import (
	"maps"
	"net/netip"
	"slices"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/address"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Guarded is a service as its inbound sidecars see it.
type Guarded struct {
	Name   string
	Policy *policy.Service
	// Instances are all that are registered, whether or not they are endpoints: a caller may know any address.
	Instances []GuardedInstance
	// Shared holds the policies of the other services that its apps serve, whose rules apply to its calls too.
	Shared map[string]*policy.Service
}

// GuardedInstance is the ways into one instance.
type GuardedInstance struct {
	workload.Key
	// Since tells one process at an address from the next.
	Since int64
	Up    bool
	// IP is not valid if the instance has no address that may be dialled.
	IP netip.Addr
	// Own are the application's ports, and Inbound is its sidecar's, or 0.
	Own     []uint16
	Inbound uint16
}

// Guarded describes a service, named in lower case, if there is one.
func (c *Catalog) Guarded(name string) (Guarded, bool) {
	c.catchUp()
	c.mu.RLock()
	defer c.mu.RUnlock()
	s := c.services[name]
	if s == nil {
		return Guarded{}, false
	}
	g := Guarded{Name: name, Policy: s.Policy, Shared: map[string]*policy.Service{}}
	for _, member := range s.members {
		own := slices.DeleteFunc(slices.Compact([]uint16{member.Port, member.GRPCPort}), func(port uint16) bool { return port == 0 })
		g.Instances = append(g.Instances, GuardedInstance{member.Key, member.Since, member.Up, c.dialled(member, s.Policy), own, member.MeshPort})
	}
	for app := range s.meshed {
		if a := c.apps[app]; a != nil {
			for _, other := range a.served {
				g.Shared[other] = c.config.policy.Service(other)
			}
		}
	}
	delete(g.Shared, name)
	return g, true
}

func (c *Catalog) dialled(member *snapshot.Candidate, p *policy.Service) netip.Addr {
	host := member.Host(p)
	ips := []netip.Addr{host.IP}
	if host.Name != "" {
		ips, _ = c.resolver.addresses(host.Name) // a name with no address cannot be dialled
	}
	for _, ip := range ips {
		if ip.IsValid() && address.Check(ip, member.Registrant) == nil {
			return ip
		}
	}
	return netip.Addr{}
}

// InboundApps lists the apps that serve a service through inbound sidecars.
func (c *Catalog) InboundApps(service string) []string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if s := c.services[service]; s != nil {
		return slices.Collect(maps.Keys(s.meshed))
	}
	return nil
}

// Policy is the one from which resources are now built.
func (c *Catalog) Policy() *policy.Policy {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.config.policy
}

// Adoption is how far the fleet has come towards mutual TLS. It leaves out services with no registered instance.
type Adoption struct {
	Instances, WithSidecar int
	Services, Strict       int
}

// Adoption counts without reading any instance.
func (c *Catalog) Adoption() Adoption {
	c.catchUp()
	c.mu.RLock()
	defer c.mu.RUnlock()
	count := Adoption{Instances: c.ownInstances}
	for _, a := range c.apps {
		count.WithSidecar += a.instances
	}
	for _, s := range c.services {
		if len(s.members) > 0 && s.static == nil {
			if count.Services++; s.Policy.IsStrict() {
				count.Strict++
			}
		}
	}
	return count
}

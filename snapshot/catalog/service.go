package catalog

import (
	"maps"
	"slices"
	"sync"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// service is one name's instances, and the resources built from them so far.
type service struct {
	snapshot.Service
	// members are in order, so that a rebuild finds little to sort.
	members []*snapshot.Candidate
	// arrived and departed wait for the end of the batch, so that a large one moves each member only twice.
	arrived, departed []*snapshot.Candidate
	static            []*snapshot.Candidate
	// remote are the instances in the regions that it fails over to. They are not among members.
	remote remoteMembers
	// secure and withGRPCPort count members, so that a change need not read them all.
	secure, withGRPCPort int
	// meshed counts the members that have inbound sidecars, by app.
	meshed counter[string]
	// formerSubsets are those of the policy before this one. Proxies use them until their routes have changed.
	formerSubsets map[string]map[string]string

	// mu lets readers of the catalog fill in what follows. Its writers need no more than its own lock.
	mu      sync.Mutex
	chosen  bool
	counted *Count
	fleet   *Fleet
	// endpoints are this region's, and withFailover has those of other regions too.
	endpoints, withFailover []snapshot.Endpoint
	direct                  []snapshot.Endpoint
	zones                   map[string]bool
	assignments             map[assignmentKey]*snapshot.Resource
	others                  map[resourceKey]*snapshot.Resource
}

type assignmentKey struct {
	name snapshot.ClusterName
	to   snapshot.Audience
}

type resourceKey struct {
	snapshot.Ref
	role                                       string
	discovery                                  snapshot.Discovery
	checksSuspects, ejectsOutliers, identified bool
}

func newService(name string, p *policy.Service) *service {
	s := &service{
		Service:     snapshot.Service{Name: name},
		meshed:      counter[string]{},
		zones:       map[string]bool{},
		assignments: map[assignmentKey]*snapshot.Resource{},
		others:      map[resourceKey]*snapshot.Resource{},
	}
	s.setPolicy(p)
	return s
}

func (s *service) setPolicy(p *policy.Service) {
	if s.Policy != nil {
		s.formerSubsets = s.Policy.Subsets
	}
	s.Policy, s.static = p, snapshot.StaticCandidates(s.Name, p.Endpoints)
}

func (s *service) add(c *snapshot.Candidate) {
	if c.Region == "" {
		s.arrived = append(s.arrived, c)
	} else {
		s.remote.arrived = append(s.remote.arrived, c)
	}
	s.tally(c, +1)
}

func (s *service) remove(c *snapshot.Candidate) {
	if c.Region == "" {
		s.departed = append(s.departed, c)
	} else {
		s.remote.departed = append(s.remote.departed, c)
	}
	s.tally(c, -1)
}

func (s *service) tally(c *snapshot.Candidate, sign int) {
	if c.TLS {
		s.secure += sign
	}
	if c.HasGRPCPort() {
		s.withGRPCPort += sign
	}
	if c.MeshPort != 0 {
		s.meshed.add(c.AppName(), sign)
	}
}

// updateMembers ends a batch.
func (s *service) updateMembers() {
	s.members = without(with(s.members, s.arrived), s.departed)
	s.arrived, s.departed = nil, nil
	s.remote = remoteMembers{members: without(with(s.remote.members, s.remote.arrived), s.remote.departed)}
}

// updateTraits goes by the present candidates alone, so that replicas agree. A service that has none keeps its
// traits, so that a redeployment which stops every instance first leaves its clusters alone.
func (s *service) updateTraits(trustDomain string) {
	switch {
	case s.static != nil:
		s.TLS = slices.ContainsFunc(s.static, func(c *snapshot.Candidate) bool { return c.TLS })
		s.GRPCPort = slices.ContainsFunc(s.static, (*snapshot.Candidate).HasGRPCPort)
		s.Identities = ""
	case s.size() > 0:
		s.TLS, s.GRPCPort = s.secure > 0, s.withGRPCPort > 0
		s.Identities = snapshot.IdentitiesOf(trustDomain, slices.Collect(maps.Keys(s.meshed)))
	}
	voters := s.members // or another region's path could fail every check here
	if s.static != nil || len(voters) == 0 {
		voters = s.candidates()
	}
	s.HealthPath = s.HealthPathOf(voters)
}

// candidates leaves out registered instances where there are static ones, so that none can take over the name.
func (s *service) candidates() []*snapshot.Candidate {
	if s.static != nil {
		return s.static
	}
	if len(s.remote.members) > 0 {
		return slices.Concat(s.members, s.remote.members)
	}
	return s.members
}

func (s *service) forgetEndpoints() {
	s.chosen, s.endpoints, s.withFailover, s.direct, s.counted, s.fleet = false, nil, nil, nil, nil, nil
	clear(s.zones)
	clear(s.assignments)
}

func (s *service) forgetAll() {
	s.forgetEndpoints()
	clear(s.others)
}

// choose brings endpoints and zones up to date. The caller holds s.mu.
func (s *service) choose(around snapshot.Surroundings) {
	if s.chosen {
		return
	}
	s.chosen = true
	s.withFailover, _ = s.Endpoints(s.candidates(), around)
	s.endpoints = s.ByRegion(s.withFailover)[0]
	for _, endpoint := range s.endpoints {
		s.zones[endpoint.ZoneName] = true
	}
}

func (s *service) assignment(name snapshot.ClusterName, to snapshot.Audience, around snapshot.Surroundings) *snapshot.Resource {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.choose(around)
	if s.Policy.IsStrict() && !to.MutualTLS {
		return snapshot.EmptyAssignment(name.String())
	}
	if mode := s.Policy.Zones.Mode; mode == policy.OnlyZone && to.Zone != "" && !s.zones[to.Zone] {
		if len(s.withFailover) == len(s.endpoints) {
			return snapshot.EmptyAssignment(name.String())
		}
		to.Zone = snapshot.NoSuchZone
	} else if mode == policy.IgnoreZone || !s.zones[to.Zone] {
		to.Zone = "" // all such proxies share one assignment
	}
	if !s.Has(name) {
		return s.Assignment(name, s.formerSubsets[name.Subset], s.withFailover, to)
	}
	return cached(s.assignments, assignmentKey{name, to}, func() *snapshot.Resource {
		return s.Assignment(name, s.Policy.Subsets[name.Subset], s.withFailover, to)
	})
}

// resource returns something that does not depend on the service's endpoints.
func (s *service) resource(ref snapshot.Ref, class snapshot.Class, build func() *snapshot.Resource) *snapshot.Resource {
	s.mu.Lock()
	defer s.mu.Unlock()
	return cached(s.others, resourceKey{ref, class.Role, class.Discovery, class.ChecksSuspects, class.EjectsOutliers, class.Identified}, build)
}

func (s *service) cluster(name snapshot.ClusterName, class snapshot.Class) *snapshot.Resource {
	return s.resource(snapshot.Ref{Type: snapshot.Clusters, Name: name.String()}, class, func() *snapshot.Resource {
		return s.Cluster(name, class)
	})
}

// cached does not remember that there is nothing, since proxies choose the names that they ask for.
func cached[K comparable](cache map[K]*snapshot.Resource, key K, build func() *snapshot.Resource) *snapshot.Resource {
	resource := cache[key]
	if resource == nil {
		if resource = build(); resource != nil {
			cache[key] = resource
		}
	}
	return resource
}

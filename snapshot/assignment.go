package snapshot

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"unique"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
)

// Audience is the part of a class that an assignment depends on.
type Audience struct {
	Proxyless bool
	Zone      string
	// InstanceIDs adds each instance's id, for access logs.
	InstanceIDs    bool
	ChecksSuspects bool
	// MutualTLS leads to the inbound sidecar of each instance that has one.
	MutualTLS bool
}

// EmptyAssignment answers for a name that no service has. Only an empty assignment clears a proxy's hosts.
func EmptyAssignment(name string) *Resource {
	return newResource(Endpoints, name, &endpointv3.ClusterLoadAssignment{ClusterName: name})
}

// Assignment lists the endpoints of one of the service's clusters. Those with all the subset's metadata come first.
func (s Service) Assignment(name ClusterName, subset map[string]string, endpoints []Endpoint, to Audience) *Resource {
	builder := assignmentBuilder{Service: s, Audience: to, subset: subset, grpcPorts: name.GRPC || to.Proxyless}
	if builder.grpcPorts {
		endpoints = builder.withDistinctPorts(endpoints)
	}
	if builder.shares = s.Shares(endpoints); !builder.shares.keepsZone(endpoints, to.Zone, s.Policy.Zones) {
		builder.Zone = ""
	}
	builder.weightDivisor = totalWeight(endpoints)/math.MaxInt32 + 1
	s.Plan = nil // it reaches an endpoint only as its weight, so a rollout's step need not marshal each again
	builder.style = unique.Make(endpointStyle{s, to.Proxyless, to.InstanceIDs, to.ChecksSuspects, to.MutualTLS})
	ref := Ref{Endpoints, name.String()}
	tiers, spill := builder.tiers(endpoints)
	body := marshal(&endpointv3.ClusterLoadAssignment{ClusterName: ref.Name, Policy: spill})
	for priority, tier := range tiers {
		body = builder.appendLocalities(body, tier, uint32(priority))
	}
	return hashed(ref, body)
}

// withDistinctPorts drops repeats, for which gRPC would reject the whole assignment.
func (b assignmentBuilder) withDistinctPorts(endpoints []Endpoint) []Endpoint {
	seen := make(map[netip.AddrPort]bool, len(endpoints))
	return slices.DeleteFunc(slices.Clone(endpoints), func(e Endpoint) bool {
		addr := netip.AddrPortFrom(e.IP, b.dialled(e, e.GRPCPort))
		repeated := seen[addr]
		seen[addr] = true
		return repeated
	})
}

type assignmentBuilder struct {
	Service
	Audience
	style     unique.Handle[endpointStyle]
	subset    map[string]string
	grpcPorts bool
	// weightDivisor keeps every sum of weights within 32 bits, past which proxies reject them.
	weightDivisor uint64
	// shares is nil without a rollout.
	shares *Shares
}

// localitiesField is that of a ClusterLoadAssignment.
const localitiesField = 2

// appendLocalities joins endpoints that are marshalled already, as the last fields of their localities.
func (b assignmentBuilder) appendLocalities(body []byte, tier []Endpoint, priority uint32) []byte {
	type group struct {
		weight    uint32
		size      int
		endpoints []string
	}
	layout, groups, size := b.layoutOf(tier), map[locality]*group{}, 0
	shareOf := b.shares.weights(tier)
	for _, e := range tier {
		weight := uint32(max(uint64(e.Weight)/b.weightDivisor, 1))
		key, share := layout.locality(e, weight), shareOf(e, weight)
		if layout != byWeight {
			weight = share
		} else if b.Policy.Rollout != nil {
			key.version = versionMark + VersionOf(e.Candidate, b.Policy.Rollout)
		}
		g := groups[key]
		if g == nil {
			g = &group{}
			groups[key] = g
		}
		encoded := b.encoded(e, weight)
		g.weight, g.size, g.endpoints = g.weight+share, g.size+len(encoded), append(g.endpoints, encoded)
		size += len(encoded)
	}
	const usualHead = 48
	body = slices.Grow(body, size+usualHead*len(groups))
	for _, key := range slices.SortedFunc(maps.Keys(groups), locality.compare) {
		g := groups[key]
		fields := &endpointv3.LocalityLbEndpoints{Locality: b.localityName(key, priority), Priority: priority}
		switch layout {
		case byWeight:
			fields.LoadBalancingWeight = count(int(g.weight))
		case together:
			fields.LoadBalancingWeight = count(1)
		}
		head := marshal(fields)
		body = append(appendLength(body, localitiesField, len(head)+g.size), head...)
		for _, encoded := range g.endpoints {
			body = append(body, encoded...)
		}
	}
	return body
}

package snapshot

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"unique"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Audience is the part of a class that an assignment depends on.
type Audience struct {
	Proxyless bool
	Zone      string
	// InstanceIDs adds each instance's id, for access logs.
	InstanceIDs bool
}

// EmptyAssignment answers for a name that no service has. Only an empty assignment clears a proxy's hosts.
func EmptyAssignment(name string) *Resource {
	return newResource(Endpoints, name, &endpointv3.ClusterLoadAssignment{ClusterName: name})
}

// Assignment lists the endpoints of one of the service's clusters. Those with all the subset's metadata come first.
func (s Service) Assignment(name ClusterName, subset map[string]string, endpoints []Endpoint, to Audience) *Resource {
	builder := assignmentBuilder{Service: s, Audience: to, subset: subset, grpcPorts: name.GRPC || to.Proxyless}
	if builder.grpcPorts {
		endpoints = withDistinctGRPCPorts(endpoints)
	}
	builder.weightDivisor = totalWeight(endpoints)/math.MaxInt32 + 1
	builder.style = unique.Make(endpointStyle{s, to.Proxyless, to.InstanceIDs})
	ref := Ref{Endpoints, name.String()}
	body := marshal(&endpointv3.ClusterLoadAssignment{ClusterName: ref.Name})
	for priority, tier := range s.tiers(subset, endpoints, to.Zone) {
		body = builder.appendLocalities(body, tier, uint32(priority))
	}
	return hashed(ref, body)
}

// withDistinctGRPCPorts drops repeats, for which gRPC would reject the whole assignment.
func withDistinctGRPCPorts(endpoints []Endpoint) []Endpoint {
	seen := make(map[netip.AddrPort]bool, len(endpoints))
	return slices.DeleteFunc(slices.Clone(endpoints), func(e Endpoint) bool {
		addr := netip.AddrPortFrom(e.IP, e.GRPCPort)
		repeated := seen[addr]
		seen[addr] = true
		return repeated
	})
}

// tiers orders endpoints by preference, with no empty tier. The instances outside a subset come after it,
// so that its share falls back on them even before its dead members' leases end.
func (s Service) tiers(subset map[string]string, endpoints []Endpoint, zone string) [][]Endpoint {
	members, others := endpoints, []Endpoint(nil)
	if subset != nil {
		members, others = partition(endpoints, func(e Endpoint) bool { return e.Has(subset) })
	}
	if !*s.Policy.SubsetFallback {
		others = nil
	}
	tiers := append(zoneTiers(members, zone, s.Policy.Zones), zoneTiers(others, zone, s.Policy.Zones)...)
	return slices.DeleteFunc(tiers, func(tier []Endpoint) bool { return len(tier) == 0 })
}

func zoneTiers(endpoints []Endpoint, zone string, zones policy.Zones) [][]Endpoint {
	if zone == "" || zones.Mode == policy.IgnoreZone {
		return [][]Endpoint{endpoints}
	}
	near, far := partition(endpoints, func(e Endpoint) bool { return e.ZoneName == zone })
	if zones.Mode == policy.OnlyZone {
		return [][]Endpoint{near}
	}
	// A proxy spills over only for hosts that it knows to be unhealthy. Those that have left the registry are
	// unknown to it, so it would send a zone's whole load to the last survivor.
	farZones := map[string]bool{}
	for _, e := range far {
		farZones[e.ZoneName] = true
	}
	if totalWeight(near)*uint64(len(farZones))*100 < totalWeight(far)*uint64(*zones.SpillBelow) {
		return [][]Endpoint{endpoints}
	}
	return [][]Endpoint{near, far}
}

func partition(endpoints []Endpoint, test func(Endpoint) bool) (pass, fail []Endpoint) {
	both := make([]Endpoint, 0, len(endpoints))
	add := func(passing bool) []Endpoint {
		from := len(both)
		for _, e := range endpoints {
			if test(e) == passing {
				both = append(both, e)
			}
		}
		return both[from:]
	}
	return add(true), add(false)
}

func totalWeight(endpoints []Endpoint) (total uint64) {
	for _, e := range endpoints {
		total += uint64(e.Weight)
	}
	return total
}

type assignmentBuilder struct {
	Service
	Audience
	style     unique.Handle[endpointStyle]
	subset    map[string]string
	grpcPorts bool
	// weightDivisor keeps every sum of weights within 32 bits, past which proxies reject them.
	weightDivisor uint64
}

type locality struct {
	zone string
	// weight is set for gRPC, whose round robin ignores the weights of endpoints but obeys those of localities.
	weight uint32
	// fallback is set for gRPC too: in Java, a locality that appears at two priorities keeps only the last.
	fallback bool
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
	groups, size := map[locality]*group{}, 0
	for _, e := range tier {
		weight := uint32(max(uint64(e.Weight)/b.weightDivisor, 1))
		key := locality{zone: e.ZoneName, fallback: b.Proxyless && !e.Has(b.subset)}
		if b.Proxyless && weight > 1 {
			key.weight = weight
		}
		g := groups[key]
		if g == nil {
			g = &group{}
			groups[key] = g
		}
		encoded := b.encoded(e, weight)
		g.weight, g.size, g.endpoints = g.weight+weight, g.size+len(encoded), append(g.endpoints, encoded)
		size += len(encoded)
	}
	const usualHead = 48
	body = slices.Grow(body, size+usualHead*len(groups))
	for _, key := range slices.SortedFunc(maps.Keys(groups), locality.compare) {
		g := groups[key]
		head := marshal(&endpointv3.LocalityLbEndpoints{Locality: key.proto(), Priority: priority, LoadBalancingWeight: count(int(g.weight))})
		body = append(appendLength(body, localitiesField, len(head)+g.size), head...)
		for _, encoded := range g.endpoints {
			body = append(body, encoded...)
		}
	}
	return body
}

func (l locality) compare(other locality) int {
	return cmp.Or(cmp.Compare(l.zone, other.zone), cmp.Compare(l.weight, other.weight))
}

func (l locality) proto() *corev3.Locality {
	var parts []string
	if l.fallback {
		parts = append(parts, "fallback")
	}
	if l.weight > 0 {
		parts = append(parts, "weight", strconv.Itoa(int(l.weight)))
	}
	return &corev3.Locality{Zone: l.zone, SubZone: strings.Join(parts, "-")}
}

package snapshot

import (
	"cmp"
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// The namespaces and keys of an endpoint's metadata.
const (
	transportNamespace = "envoy.transport_socket_match"
	transportKey       = "transport"
	balancerNamespace  = "envoy.lb"
	hintKey            = "hint"
	ownNamespace       = "rollcall"
	instanceKey        = "instance"
)

var overTLS = stringStruct(transportKey, "tls")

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
	assignment := &endpointv3.ClusterLoadAssignment{ClusterName: name.String()}
	for priority, tier := range s.tiers(subset, endpoints, to.Zone) {
		assignment.Endpoints = append(assignment.Endpoints, builder.localities(tier, uint32(priority))...)
	}
	return newResource(Endpoints, assignment.ClusterName, assignment)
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
	for _, e := range endpoints {
		if test(e) {
			pass = append(pass, e)
		} else {
			fail = append(fail, e)
		}
	}
	return pass, fail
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

func (b assignmentBuilder) localities(tier []Endpoint, priority uint32) []*endpointv3.LocalityLbEndpoints {
	groups := map[locality]*endpointv3.LocalityLbEndpoints{}
	for _, e := range tier {
		weight := uint32(max(uint64(e.Weight)/b.weightDivisor, 1))
		key := locality{zone: e.ZoneName, fallback: b.Proxyless && !e.Has(b.subset)}
		if b.Proxyless && weight > 1 {
			key.weight = weight
		}
		group := groups[key]
		if group == nil {
			group = &endpointv3.LocalityLbEndpoints{Locality: key.proto(), Priority: priority, LoadBalancingWeight: count(0)}
			groups[key] = group
		}
		group.LoadBalancingWeight.Value += weight
		group.LbEndpoints = append(group.LbEndpoints, b.lbEndpoint(e, weight))
	}
	var ordered []*endpointv3.LocalityLbEndpoints
	for _, key := range slices.SortedFunc(maps.Keys(groups), locality.compare) {
		ordered = append(ordered, groups[key])
	}
	return ordered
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

func (b assignmentBuilder) lbEndpoint(e Endpoint, weight uint32) *endpointv3.LbEndpoint {
	port := e.Port
	if b.grpcPorts {
		port = e.GRPCPort
	}
	endpoint := &endpointv3.Endpoint{Address: socketAddress(e.IP.String(), port)}
	lb := &endpointv3.LbEndpoint{HostIdentifier: &endpointv3.LbEndpoint_Endpoint{Endpoint: endpoint}}
	if b.Proxyless {
		return lb
	}
	endpoint.Hostname = b.hostname(e, port)
	endpoint.HealthCheckConfig = b.healthCheckConfig(e)
	lb.Metadata = b.metadata(e)
	if weight > 1 {
		lb.LoadBalancingWeight = wrapperspb.UInt32(weight)
	}
	return lb
}

// hostname is the Host that a Java caller would have sent, unless it must be the name in a certificate.
func (b assignmentBuilder) hostname(e Endpoint, port uint16) string {
	if e.TLS && b.Policy.TLS.ServerName == "" {
		return cmp.Or(e.hostName.Name, b.Name)
	}
	return cmp.Or(e.hostName, e.ipAddr).WithPort(port)
}

func (b assignmentBuilder) healthCheckConfig(e Endpoint) *endpointv3.Endpoint_HealthCheckConfig {
	if b.HealthPath == "" {
		return nil
	}
	// A cluster has one path, and an instance that has another would fail a check of it.
	if b.Policy.HealthCheck.Path == "" && e.healthPath != b.HealthPath {
		return &endpointv3.Endpoint_HealthCheckConfig{DisableActiveHealthCheck: true}
	}
	port := cmp.Or(e.healthPort, e.Port)
	return &endpointv3.Endpoint_HealthCheckConfig{PortValue: uint32(port), Hostname: cmp.Or(e.hostName, e.ipAddr).WithPort(port)}
}

// metadata holds only what routing uses: an instance's own may be large or private.
func (b assignmentBuilder) metadata(e Endpoint) *corev3.Metadata {
	hinted := b.Policy.HintHeader != nil && e.Metadata[hintKey] != ""
	if !e.TLS && !hinted && !b.InstanceIDs {
		return nil
	}
	namespaces := map[string]*structpb.Struct{}
	if e.TLS {
		namespaces[transportNamespace] = overTLS
	}
	if hinted {
		namespaces[balancerNamespace] = stringStruct(hintKey, validText(e.Metadata[hintKey]))
	}
	if b.InstanceIDs {
		namespaces[ownNamespace] = stringStruct(instanceKey, validText(e.ID))
	}
	return &corev3.Metadata{FilterMetadata: namespaces}
}

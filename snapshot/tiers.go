package snapshot

import (
	"slices"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// tiers orders endpoints by preference, with no empty tier. It also returns the rule by which Envoy moves traffic
// down them when it finds instances unhealthy, or nil for Envoy's own.
func (b assignmentBuilder) tiers(endpoints []Endpoint) ([][]Endpoint, *endpointv3.ClusterLoadAssignment_Policy) {
	var tiers [][]Endpoint
	regions := b.ByRegion(endpoints)
	groups := b.subsetGroups(b.subset, regions[0])
	for _, group := range groups {
		var suspects []Endpoint
		if b.Proxyless {
			group, suspects = demoteSuspects(group)
		}
		tiers = append(append(tiers, zoneTiers(group, b.Zone, b.Policy.Zones)...), suspects)
	}
	remote := b.failoverTiers(regions[1:])
	tiers = append(withoutEmpty(tiers), remote...)
	switch {
	case b.Proxyless: // gRPC stays with a tier while it can connect to any of it
		return tiers, nil
	case len(groups) == 1 && len(tiers) == 2 && len(remote) == 0: // its rule would spill to another region too
		return tiers, zoneSpill(tiers[0], tiers[1], b.Policy.Zones)
	case len(tiers) > 1 || slices.ContainsFunc(endpoints, func(e Endpoint) bool { return e.Suspect || e.Suspicion != 0 }):
		return tiers, untilNoneIsHealthy
	default:
		return tiers, nil
	}
}

// demoteSuspects is for gRPC, which cannot check them. Where most are suspect they stay: they may only be cut off
// from the registry, and the rest could not take their load. gRPC skips those that it cannot connect to anyway.
func demoteSuspects(endpoints []Endpoint) (kept, demoted []Endpoint) {
	suspects, sound := partition(endpoints, isSuspect)
	if totalWeight(suspects) > totalWeight(sound) {
		return endpoints, nil
	}
	return sound, suspects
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
	if soundWeight(near) < spillWeight(far, zones) {
		return [][]Endpoint{endpoints}
	}
	return [][]Endpoint{near, far}
}

// spillWeight is the capacity below which a proxy's own zone shares its load with the others.
func spillWeight(far []Endpoint, zones policy.Zones) float64 {
	farZones := map[string]bool{}
	for _, e := range far {
		farZones[e.ZoneName] = true
	}
	return soundWeight(far) * float64(*zones.SpillBelow) / float64(100*max(len(farZones), 1))
}

// maxOverprovisioning lets one healthy endpoint in 100,000 keep a tier's whole load.
const maxOverprovisioning = 10_000_000

// untilNoneIsHealthy also keeps Envoy from panicking, and using dead suspects, when they are over 99% of a tier.
var untilNoneIsHealthy = &endpointv3.ClusterLoadAssignment_Policy{OverprovisioningFactor: count(maxOverprovisioning)}

// zoneSpill has Envoy keep all traffic in its zone until the healthy instances there weigh less than spillWeight.
// A tier keeps a percentage of its traffic that is the factor times its healthy fraction.
func zoneSpill(near, far []Endpoint, zones policy.Zones) *endpointv3.ClusterLoadAssignment_Policy {
	factor := 100*float64(totalWeight(near))/spillWeight(far, zones) + 1 // Envoy rounds the product down
	return &endpointv3.ClusterLoadAssignment_Policy{
		OverprovisioningFactor: count(int(min(factor, maxOverprovisioning))),
		WeightedPriorityHealth: true,
	}
}

func isSuspect(e Endpoint) bool { return e.Suspect || e.Suspicion.Avoided() }

func withoutEmpty(tiers [][]Endpoint) [][]Endpoint {
	return slices.DeleteFunc(tiers, func(tier []Endpoint) bool { return len(tier) == 0 })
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

// soundWeight leaves out suspects, which cannot be counted on.
func soundWeight(endpoints []Endpoint) (total float64) {
	for _, e := range endpoints {
		if !e.Suspect {
			total += float64(e.Weight)
		}
	}
	return total
}

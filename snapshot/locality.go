package snapshot

import (
	"cmp"
	"fmt"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
)

// locality is a group of a tier's endpoints. Where localities have weights, a proxy picks one by weight and only then
// compares its endpoints, so endpoints that can stand in for each other must share one, whatever their zones.
type locality struct {
	zone   string
	weight uint32
	// version is set under a rollout, whose shares are then the weights of localities. gRPC reports its calls by these.
	version string
}

// layout is how a tier's endpoints are grouped into localities.
type layout int

const (
	// byZone has no locality weights, so Envoy compares all the tier's endpoints.
	byZone layout = iota
	// byWeight gives each weight a locality. Least request then keeps shares exact, where with endpoints' own weights
	// it would give the lightest far more than its share under load. gRPC ignores those except when it hashes.
	byWeight
	// together is one locality of weight 1, because gRPC's ring multiplies an endpoint's weight by its locality's.
	together
)

// nearWeights is the ratio up to which weights are taken to describe capacity, which may yield to load.
const nearWeights = 4

func (b assignmentBuilder) layoutOf(tier []Endpoint) layout {
	switch {
	case b.Proxyless && hashesHeader(&b.Policy.Settings):
		return together
	case b.Proxyless:
		return byWeight
	case !weighsLocalities(b.Policy):
		return byZone
	case b.Policy.Rollout != nil: // even between rollouts, since Envoy reconnects to an endpoint that changes locality
		return byWeight
	}
	lightest, heaviest := tier[0].Weight, tier[0].Weight
	for _, e := range tier {
		lightest, heaviest = min(lightest, e.Weight), max(heaviest, e.Weight)
	}
	// An endpoint alone in its locality would keep its share even when frozen.
	if lightest == heaviest || (uint64(heaviest) <= nearWeights*uint64(lightest) && hasUniqueWeight(tier)) {
		return byZone
	}
	return byWeight
}

func hasUniqueWeight(endpoints []Endpoint) bool {
	sharing := map[uint32]int{}
	for _, e := range endpoints {
		sharing[e.Weight]++
	}
	for _, n := range sharing {
		if n == 1 {
			return true
		}
	}
	return false
}

func (l layout) locality(e Endpoint, weight uint32) locality {
	switch l {
	case byZone:
		return locality{zone: e.ZoneName}
	case byWeight:
		return locality{weight: weight}
	default:
		return locality{}
	}
}

func (l locality) compare(other locality) int {
	return cmp.Or(cmp.Compare(l.zone, other.zone), cmp.Compare(l.weight, other.weight), cmp.Compare(l.version, other.version))
}

// localityName includes the priority for gRPC: in Java, a locality that appears at two keeps only the last.
func (b assignmentBuilder) localityName(l locality, priority uint32) *corev3.Locality {
	var parts []string
	if b.Proxyless {
		parts = append(parts, "priority", fmt.Sprint(priority))
	}
	if l.weight > 0 {
		parts = append(parts, "weight", fmt.Sprint(l.weight))
	}
	if l.version != "" {
		parts = append(parts, l.version)
	}
	return &corev3.Locality{Zone: l.zone, SubZone: strings.Join(parts, "-")}
}

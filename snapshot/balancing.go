package snapshot

import (
	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// choices is how many instances least request draws, with repeats, to take the least busy. A frozen one among three
// then wins 1 draw in 729, where Envoy's 2 gives it 1 in 9. Comparing them all would send every request to a new
// instance until it had as many open streams as the rest, and every retry to a dead one, which always looks idle.
const choices = 6

func setBalancing(cluster *clusterv3.Cluster, p *policy.Service) {
	cluster.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{
		// At Envoy's 50%, two dead hosts of three would both be used again. At 0%, ejecting all would fail all.
		HealthyPanicThreshold: &typev3.Percent{Value: 1},
		UpdateMergeWindow:     durationpb.New(0),
	}
	if weighsLocalities(p) {
		cluster.CommonLbConfig.LocalityConfigSpecifier = &clusterv3.Cluster_CommonLbConfig_LocalityWeightedLbConfig_{
			LocalityWeightedLbConfig: &clusterv3.Cluster_CommonLbConfig_LocalityWeightedLbConfig{},
		}
	}
	var slowStart *clusterv3.Cluster_SlowStartConfig
	if p.SlowStart != nil {
		slowStart = &clusterv3.Cluster_SlowStartConfig{SlowStartWindow: durationpb.New(*p.SlowStart)}
	}
	switch {
	case p.Balancing == policy.Random && p.Rollout == nil: // Envoy's random choice ignores weights
		cluster.LbPolicy = clusterv3.Cluster_RANDOM
	case p.Balancing == policy.Hash:
		// A ring grows with the ratio of the instances' weights, until building it stalls Envoy. This table cannot.
		cluster.LbPolicy = clusterv3.Cluster_MAGLEV
	case p.Balancing == policy.LeastRequest:
		cluster.LbPolicy = clusterv3.Cluster_LEAST_REQUEST
		cluster.LbConfig = &clusterv3.Cluster_LeastRequestLbConfig_{LeastRequestLbConfig: &clusterv3.Cluster_LeastRequestLbConfig{
			ChoiceCount:       count(choices),
			ActiveRequestBias: &corev3.RuntimeDouble{DefaultValue: activeRequestBias(p), RuntimeKey: "rollcall.active_request_bias"},
			SlowStartConfig:   slowStart,
		}}
	case slowStart != nil:
		cluster.LbConfig = &clusterv3.Cluster_RoundRobinLbConfig_{
			RoundRobinLbConfig: &clusterv3.Cluster_RoundRobinLbConfig{SlowStartConfig: slowStart},
		}
	}
	if p.HintHeader != nil {
		cluster.LbSubsetConfig = &clusterv3.Cluster_LbSubsetConfig{
			FallbackPolicy:  clusterv3.Cluster_LbSubsetConfig_ANY_ENDPOINT,
			SubsetSelectors: []*clusterv3.Cluster_LbSubsetConfig_LbSubsetSelector{{Keys: []string{hintKey}}},
		}
	}
}

// activeRequestBias matters among unequal weights, where Envoy draws nothing and divides each weight by
// (requests in progress + 1) to this power.
func activeRequestBias(p *policy.Service) float64 {
	switch {
	case weighsLocalities(p):
		return 2 // more would shun a frozen instance sooner, but shut out a healthy one for long after a burst
	case p.SlowStart != nil:
		return 1 // a new instance is the least busy, so more would undo its slow start
	default:
		return 0 // nothing else keeps the shares of weights that are far apart
	}
}

// weighsLocalities is false where the shares of single endpoints matter: a new one's, or those of a hint.
func weighsLocalities(p *policy.Service) bool {
	return p.Balancing == policy.LeastRequest && p.SlowStart == nil && p.HintHeader == nil
}

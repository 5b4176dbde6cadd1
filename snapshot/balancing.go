package snapshot

import (
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

func setBalancing(cluster *clusterv3.Cluster, p *policy.Service) {
	cluster.CommonLbConfig = &clusterv3.Cluster_CommonLbConfig{
		// At Envoy's 50%, two dead hosts of three would both be used again. At 0%, ejecting all would fail all.
		HealthyPanicThreshold: &typev3.Percent{Value: 1},
		UpdateMergeWindow:     durationpb.New(0),
	}
	var slowStart *clusterv3.Cluster_SlowStartConfig
	if p.SlowStart != nil {
		slowStart = &clusterv3.Cluster_SlowStartConfig{SlowStartWindow: durationpb.New(*p.SlowStart)}
	}
	switch {
	case p.Balancing == policy.Random:
		cluster.LbPolicy = clusterv3.Cluster_RANDOM
	case p.Balancing == policy.Hash:
		// A ring grows with the ratio of the instances' weights, until building it stalls Envoy. This table cannot.
		cluster.LbPolicy = clusterv3.Cluster_MAGLEV
	case p.Balancing == policy.LeastRequest:
		cluster.LbPolicy = clusterv3.Cluster_LEAST_REQUEST
		cluster.LbConfig = &clusterv3.Cluster_LeastRequestLbConfig_{
			LeastRequestLbConfig: &clusterv3.Cluster_LeastRequestLbConfig{SlowStartConfig: slowStart},
		}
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

func outlierDetection(outliers policy.Outliers) *clusterv3.OutlierDetection {
	enforced := func(threshold int) int { return min(threshold, 1) * 100 }
	return &clusterv3.OutlierDetection{
		SplitExternalLocalOriginErrors:         true,
		ConsecutiveLocalOriginFailure:          count(*outliers.ConnectFailures),
		EnforcingConsecutiveLocalOriginFailure: count(enforced(*outliers.ConnectFailures)),
		Consecutive_5Xx:                        count(*outliers.ServerErrors),
		EnforcingConsecutive_5Xx:               count(enforced(*outliers.ServerErrors)),
		EnforcingSuccessRate:                   count(0),
		EnforcingLocalOriginSuccessRate:        count(0),
		Interval:                               durationpb.New(max(*outliers.EjectFor/2, 100*time.Millisecond)),
		BaseEjectionTime:                       durationpb.New(*outliers.EjectFor),
		MaxEjectionTime:                        durationpb.New(6 * *outliers.EjectFor),
		MaxEjectionPercent:                     count(*outliers.MaxPercent),
	}
}

package snapshot

import (
	"time"

	clusterv3 "github.com/envoyproxy/go-control-plane/envoy/config/cluster/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// ejections returns the settings that Envoy and gRPC share, with no detector switched on.
func ejections(outliers policy.Outliers, interval time.Duration, maxPercent int) *clusterv3.OutlierDetection {
	return &clusterv3.OutlierDetection{
		Interval:             durationpb.New(max(min(*outliers.EjectFor/2, interval), 100*time.Millisecond)),
		BaseEjectionTime:     durationpb.New(*outliers.EjectFor),
		MaxEjectionTime:      durationpb.New(6 * *outliers.EjectFor),
		MaxEjectionPercent:   count(maxPercent),
		EnforcingSuccessRate: count(0),
	}
}

// enforced is the percentage of detections that eject, for a threshold whose 0 means never.
func enforced(threshold int) *wrapperspb.UInt32Value { return count(min(threshold, 1) * 100) }

func outlierDetection(p *policy.Service, name ClusterName) *clusterv3.OutlierDetection {
	outliers := p.Outliers
	detection := ejections(outliers, 5*time.Second, *outliers.MaxPercent)
	if name.Subset != "" && *outliers.MaxPercent == 50 {
		// The cap counts the instances that a subset falls back on, so it would let one of two equal subsets go whole.
		detection.MaxEjectionPercent, detection.AlwaysEjectOneHost = count(49), wrapperspb.Bool(true)
	}
	detection.SplitExternalLocalOriginErrors = true
	detection.EnforcingLocalOriginSuccessRate = count(0)
	detection.Consecutive_5Xx, detection.EnforcingConsecutive_5Xx = count(*outliers.ServerErrors), enforced(*outliers.ServerErrors)
	// An instance that fails every request may still pass a health check.
	detection.SuccessfulActiveHealthCheckUnejectHost = wrapperspb.Bool(false)

	failures := *outliers.ConnectFailures
	if p.Protocol == policy.TCP || !p.HasTimeouts() {
		detection.ConsecutiveLocalOriginFailure, detection.EnforcingConsecutiveLocalOriginFailure = count(failures), enforced(failures)
		return detection
	}
	// Envoy counts a timeout as a failed connection, so two slow requests that time out together would be two in a row.
	// It also counts each request that gets a connection as a success, so only an unreachable instance has no success.
	detection.EnforcingConsecutiveLocalOriginFailure = count(0)
	detection.FailurePercentageThreshold, detection.EnforcingFailurePercentageLocalOrigin = count(100), enforced(failures)
	detection.FailurePercentageRequestVolume, detection.FailurePercentageMinimumHosts = count(failures), count(1)
	return detection
}

// proxylessOutlierDetection ejects an instance that failed every call for a second. gRPC cannot count failures in a
// row, and takes any status but OK for one.
func proxylessOutlierDetection(outliers policy.Outliers) *clusterv3.OutlierDetection {
	if *outliers.ServerErrors == 0 || *outliers.MaxPercent == 0 {
		return nil
	}
	// gRPC compares with the cap before an ejection and Envoy after it, so 50% would let two of three go.
	detection := ejections(outliers, time.Second, max(*outliers.MaxPercent*2/3, 1))
	detection.FailurePercentageThreshold, detection.EnforcingFailurePercentage = count(99), count(100)
	// gRPC fails every call while all instances are ejected, so the only one that gets calls must stay.
	detection.FailurePercentageRequestVolume, detection.FailurePercentageMinimumHosts = count(*outliers.ServerErrors), count(2)
	return detection
}

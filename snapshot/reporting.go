package snapshot

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
)

// ReportsKey is set in the node of a bootstrap that can send traffic reports, which no resource can add later.
// Like AdminPortKey, it has a prefix that older servers do not check.
const ReportsKey = "envoy.traffic-reports"

// Reporting is how much a proxy tells of its traffic.
type Reporting string

// The kinds of reporting.
const (
	// NotReporting is an Envoy whose bootstrap lacks ReportsKey.
	NotReporting Reporting = ""
	// ReportsCounts is by load reports, which have no latency and no causes.
	ReportsCounts Reporting = "counts"
	// ReportsAll is by the stats access logger and the OpenTelemetry sink.
	ReportsAll Reporting = "full"
)

// The minor versions of Envoy that brought the stats access logger, and limits for its scope.
const (
	statsLoggerSince = 37
	statsScopeSince  = 39
)

// reportingOf reads an Envoy's node.
func reportingOf(node *corev3.Node) (reporting Reporting, limitsStats bool) {
	minor := node.GetUserAgentBuildVersion().GetVersion().GetMinorNumber()
	switch marker := node.GetMetadata().GetFields()[ReportsKey]; {
	case !marker.GetBoolValue() && metadataText(marker) != "true":
		return NotReporting, false
	case minor < statsLoggerSince:
		return ReportsCounts, false
	}
	return ReportsAll, minor >= statsScopeSince
}

// sameServer has a gRPC client send load reports to the server that gave it the cluster.
var sameServer = &corev3.ConfigSource{ConfigSourceSpecifier: &corev3.ConfigSource_Self{Self: &corev3.SelfConfigSource{}}}

package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/xds"
)

// Sources is a collector of what a node is at the moment of a scrape.
type Sources struct {
	Status func() admin.Status
	XDS    *xds.Server
	// Store returns nil where the state lives elsewhere.
	Store func() *registry.StoreHealth
}

// Describe sends nothing, since which series there are depends on the node's mode.
func (Sources) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s Sources) Collect(metrics chan<- prometheus.Metric) {
	out, status := scrape(metrics), s.Status()
	out.node(status)
	out.preservation(status.Preservation)
	out.xds(status.Proxies, s.XDS.Stats())
	if health := s.Store(); health != nil {
		out.store(*health)
	}
	out.cluster(status)
}

type scrape chan<- prometheus.Metric

// add takes labels as pairs of name and value.
func (out scrape) add(kind prometheus.ValueType, name, help string, value float64, labels ...string) {
	fixed := prometheus.Labels{}
	for pair := range slices.Chunk(labels, 2) {
		fixed[pair[0]] = pair[1]
	}
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc(name, help, nil, fixed), kind, value)
}

func (out scrape) gauge(name, help string, value int, labels ...string) {
	out.add(prometheus.GaugeValue, name, help, float64(value), labels...)
}

func (out scrape) counter(name, help string, value float64, labels ...string) {
	out.add(prometheus.CounterValue, name, help, value, labels...)
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (out scrape) node(s admin.Status) {
	out.gauge("rollcall_build_info", "Always 1. The labels say what is running.", 1, "version", s.Version, "mode", s.Cluster.Mode)
	out.gauge("rollcall_ready", "0 while the node warms up or syncs, and withholds reads and xDS.", oneIf(s.NotReady == ""))
	out.gauge("rollcall_config_problems", "Mistakes in the files, for which their last good versions stay in force.", len(s.ConfigProblems))
	out.gauge("rollcall_services", "Names that traffic can be routed by.", s.Services)
	out.gauge("rollcall_services_without_endpoints", "Services that have instances, none of which gets traffic.", s.Unserved)
	out.gauge("rollcall_services_without_instances", "Services that have no instance, though they lately had one or the policy names them.", s.Empty)
	out.gauge("rollcall_empty_subsets", "Subsets that routes give requests, and that have no endpoint though their service has.", len(s.EmptySubsets))
	out.gauge("rollcall_endpoints", "Endpoints, summed over services.", s.Endpoints)
}

func (out scrape) preservation(p admin.Preservation) {
	out.gauge("rollcall_self_preservation_active", "1 while so many leases have fallen silent that expired ones may be held.", oneIf(p.On))
	held := map[registry.HoldReason]int{}
	for _, holds := range p.Holds {
		held[holds.Reason] = holds.Leases
	}
	for _, reason := range registry.HoldReasons {
		out.gauge("rollcall_self_preservation_held_leases", "Expired leases that are kept.", held[reason], "reason", string(reason))
	}
}

func (out scrape) xds(proxies cluster.Tally, stats xds.Stats) {
	for state, n := range map[cluster.State]int{cluster.InSync: proxies.InSync, cluster.Behind: proxies.Behind, cluster.Rejecting: proxies.Rejecting} {
		out.gauge("rollcall_xds_proxies", "Proxies connected to this node.", n, "state", string(state))
	}
	out.gauge("rollcall_xds_streams", "Open discovery streams.", int(stats.Streams))
	for reason, n := range map[string]int64{"refused": stats.Refused, "stuck": stats.Stuck} {
		out.counter("rollcall_xds_streams_dropped_total", "Streams ended for a limit or a bad node, or for not answering.", float64(n), "reason", reason)
	}
	for t := range snapshot.TypeCount {
		out.counter("rollcall_xds_responses_total", "Discovery responses sent.", float64(stats.Responses[t]), "type", t.String())
		out.counter("rollcall_xds_rejections_total", "Discovery responses that a proxy rejected.", float64(stats.Rejections[t]), "type", t.String())
	}
}

func (out scrape) store(h registry.StoreHealth) {
	out.gauge("rollcall_store_healthy", "0 while writes to the data directory fail or hang.", oneIf(h.Err == nil))
	out.gauge("rollcall_store_records", "Stored instances and tombstones.", h.Records)
	out.gauge("rollcall_store_pending_records", "Records that wait to be written.", h.Pending)
	out.gauge("rollcall_store_size_bytes", "Size of the store's file.", int(h.Bytes))
	out.counter("rollcall_store_writes_total", "Groups of changes written.", float64(h.Writes))
	out.counter("rollcall_store_write_failures_total", "Groups of changes that could not be written.", float64(h.Failures))
	out.counter("rollcall_store_write_seconds_total", "Time spent writing.", h.WriteTime.Seconds())
}

func (out scrape) cluster(s admin.Status) {
	var unhealthy, differing int
	for _, member := range s.Cluster.Members {
		unhealthy += oneIf(member.Problem != "")
		differing += oneIf(member.PolicyDiffers)
	}
	for state, n := range map[string]int{"healthy": len(s.Cluster.Members) - unhealthy, "unhealthy": unhealthy} {
		out.gauge("rollcall_cluster_members", "Other nodes, or the mirrored server.", n, "state", state)
	}
	out.gauge("rollcall_cluster_policy_mismatches", "Other nodes whose policy differs from this node's.", differing)
	out.gauge("rollcall_cluster_in_sync", "0 while this node's copy may be out of date, as when etcd is out of reach.", oneIf(s.Cluster.Problem == ""))
	if !s.Cluster.SyncedAt.IsZero() {
		out.gauge("rollcall_cluster_last_sync_timestamp_seconds", "When the copy last matched etcd or the mirrored server.", int(s.Cluster.SyncedAt.Unix()))
	}
}

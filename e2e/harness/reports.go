package harness

// WithoutReports is an Edit that leaves a bootstrap as releases before traffic reports printed it.
func WithoutReports(bootstrap Object) {
	delete(Dig(bootstrap, "node", "metadata"), "envoy.traffic-reports")
	delete(Dig(bootstrap, "cluster_manager"), "load_stats_config")
	delete(bootstrap, "stats_sinks")
	delete(bootstrap, "stats_eviction_interval")
}

// ReportingOften is an Edit that has a proxy report twice a second.
func ReportingOften(bootstrap Object) { bootstrap["stats_flush_interval"] = "0.5s" }

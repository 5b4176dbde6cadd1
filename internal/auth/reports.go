package auth

const (
	// Every proxy keeps a stream of loadReports open. Its handler sends once, at the start, and so never blocks in sending.
	loadReports  = "/envoy.service.load_stats.v3.LoadReportingService/StreamLoadStats"
	statsReports = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export"
)

func isTrafficReport(method string) bool { return method == loadReports || method == statsReports }

// MaySpeakFor reports whether the caller may report calls as those of an app, named in lower case. A credential that
// is limited to some names speaks only for those.
func (c *Caller) MaySpeakFor(app string) bool { return !c.Has(Register) || c.account.covers(app) }

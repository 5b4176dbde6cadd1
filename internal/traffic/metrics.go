package traffic

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// A scrape has at most so many edges and versions. Those with the fewest calls are left out, and counted.
const maxExportedEdges, maxExportedVersions = 10_000, 2_000

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("rollcall_traffic_"+name, help, labels, nil)
}

var (
	callsMetric    = describe("calls_total", "Calls as their callers saw them. The outcome is ok or a cause of failure.", "caller", "service", "version", "outcome")
	attemptsMetric = describe("attempts_total", "Attempts on instances, with those that a retry hid.", "service", "version", "outcome")
	latencyMetric  = describe("latency_seconds", "Time until the answer to a successful attempt began.", "service", "version")
	suspectsMetric = describe("suspects", "Instances that reports have made suspect. Every node has the same.", "service", "treatment")
	proxiesMetric  = describe("proxies", "Proxies that are connected to this node.", "reporting")
	reportsMetric  = describe("reports_total", "Reports that came to this node.")
	ignoredMetric  = describe("ignored_samples_total", "Statistics that named no known service, or were implausible.")
	omittedMetric  = describe("omitted", "Edges and versions that are past the limits of a scrape.")
)

// Handler answers scrapes with the counts of this node alone, so that Prometheus can sum over nodes.
func (t *Traffic) Handler() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{t})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 4})
}

type collector struct{ *Traffic }

// Describe leaves the collector unchecked, which spares each scrape a comparison for every series.
func (collector) Describe(chan<- *prometheus.Desc) {}

type series struct {
	labels []string
	total
}

func (c collector) Collect(out chan<- prometheus.Metric) {
	var edges, versions []*series
	c.mu.Lock()
	for name, s := range c.services {
		for key, e := range s.edges {
			edges = append(edges, &series{[]string{key.caller, name, key.version}, total{Counts: Counts{Succeeded: e.succeeded, Failed: e.failed}}})
		}
		for version, sum := range s.versions {
			versions = append(versions, &series{[]string{name, version}, *sum})
		}
	}
	reports, ignored := c.reports, c.ignored
	c.mu.Unlock()

	send := func(desc *prometheus.Desc, kind prometheus.ValueType, value uint64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, kind, float64(value), labels...)
	}
	sendOutcomes := func(desc *prometheus.Desc, s *series, failures Failures) {
		send(desc, prometheus.CounterValue, s.Succeeded, append(s.labels, "ok")...)
		for cause, n := range failures {
			if n > 0 {
				send(desc, prometheus.CounterValue, n, append(s.labels, Cause(cause).Key())...)
			}
		}
	}
	for _, s := range busiest(edges, maxExportedEdges) {
		sendOutcomes(callsMetric, s, s.Failed)
	}
	for _, s := range busiest(versions, maxExportedVersions) {
		sendOutcomes(attemptsMetric, s, s.FailedAttempts)
		buckets, below := map[float64]uint64{}, uint64(0)
		for i, bound := range Bounds {
			below += s.Latency[i]
			buckets[bound.Seconds()] = below
		}
		out <- prometheus.MustNewConstHistogram(latencyMetric, s.Latency.Total(), s.latency.Seconds(), buckets, s.labels...)
	}
	suspects := map[[2]string]uint64{}
	for _, suspect := range c.opts.Mesh.Suspects() {
		treatment := "checked"
		if suspect.Suspicion.Avoided() {
			treatment = "avoided"
		}
		suspects[[2]string{suspect.Service, treatment}]++
	}
	for labels, n := range suspects {
		send(suspectsMetric, prometheus.GaugeValue, n, labels[:]...)
	}
	coverage := c.opts.Coverage()
	send(proxiesMetric, prometheus.GaugeValue, uint64(coverage.Reporting), "yes")
	send(proxiesMetric, prometheus.GaugeValue, uint64(coverage.NotReporting), "no")
	send(reportsMetric, prometheus.CounterValue, reports)
	send(ignoredMetric, prometheus.CounterValue, ignored)
	send(omittedMetric, prometheus.GaugeValue, uint64(max(len(edges)-maxExportedEdges, 0)+max(len(versions)-maxExportedVersions, 0)))
}

func busiest(all []*series, limit int) []*series {
	if len(all) <= limit {
		return all
	}
	slices.SortFunc(all, func(a, b *series) int {
		return cmp.Or(cmp.Compare(b.Calls(), a.Calls()), slices.Compare(a.labels, b.labels))
	})
	return all[:limit]
}

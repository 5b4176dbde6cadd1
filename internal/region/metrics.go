package region

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	regionsDesc   = prometheus.NewDesc("rollcall_regions", "Other regions, by whether their copies are up to date.", []string{"state"}, nil)
	instancesDesc = prometheus.NewDesc("rollcall_region_instances", "Instances in the copy of a region.", []string{"region"}, nil)
	ageDesc       = prometheus.NewDesc("rollcall_region_age_seconds", "How long ago the copy last matched its region.", []string{"region"}, nil)
)

// Regions are all that a node follows, in order of name. They are a prometheus.Collector.
type Regions []*Region

// Status describes each region.
func (all Regions) Status() []Status {
	statuses := make([]Status, len(all))
	for i, region := range all {
		statuses[i] = region.Status()
	}
	return statuses
}

// Describe implements prometheus.Collector.
func (Regions) Describe(out chan<- *prometheus.Desc) {
	out <- regionsDesc
	out <- instancesDesc
	out <- ageDesc
}

// Collect implements prometheus.Collector.
func (all Regions) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, label string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, label)
	}
	stale := 0
	for _, status := range all.Status() {
		gauge(instancesDesc, float64(status.Instances), status.Name)
		if !status.SyncedAt.IsZero() {
			gauge(ageDesc, time.Since(status.SyncedAt).Seconds(), status.Name)
		}
		if status.Problem != "" {
			stale++
		}
	}
	gauge(regionsDesc, float64(len(all)-stale), "current")
	gauge(regionsDesc, float64(stale), "stale")
}

// Package metrics serves a node's Prometheus metrics, and their last minutes for the dashboard's charts.
// No label's value comes from a client, so the number of series is fixed.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

var (
	statuses   = []registry.Status{registry.Up, registry.Down, registry.Starting, registry.OutOfService, registry.Unknown}
	eventKinds = []registry.EventKind{
		registry.Registered, registry.Cancelled, registry.Expired, registry.Overridden, registry.OverrideRemoved,
		registry.MetadataEdited, registry.FellSilent, registry.Resumed,
	}
)

// Metrics counts what happens. What a node is at one moment is read on each scrape: see Sources.
type Metrics struct {
	// Registry takes further collectors.
	Registry *prometheus.Registry
	// Fetches and Refusals count requests to the Eureka API.
	Fetches, Refusals prometheus.Counter

	heartbeats prometheus.Counter
	silent     prometheus.Gauge
	instances  map[registry.Status]prometheus.Gauge
	events     map[registry.EventKind]prometheus.Counter
	pushes     [snapshot.TypeCount]prometheus.Histogram
	history    history
}

// New returns metrics with every series at zero, so that rates are right from the first event.
func New() *Metrics {
	m := &Metrics{
		Registry:  prometheus.NewRegistry(),
		instances: map[registry.Status]prometheus.Gauge{},
		events:    map[registry.EventKind]prometheus.Counter{},
	}
	m.Registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	auto := promauto.With(m.Registry)
	m.Fetches = auto.NewCounter(prometheus.CounterOpts{Name: "rollcall_eureka_fetches_total", Help: "Requests for a list of instances or a delta."})
	m.Refusals = auto.NewCounter(prometheus.CounterOpts{Name: "rollcall_eureka_denied_total", Help: "Eureka requests refused for want of a role or a name."})
	m.heartbeats = auto.NewCounter(prometheus.CounterOpts{Name: "rollcall_heartbeats_total", Help: "Heartbeats that renewed a lease."})
	m.silent = auto.NewGauge(prometheus.GaugeOpts{Name: "rollcall_silent_instances", Help: "Instances whose heartbeats are overdue."})

	instances := auto.NewGaugeVec(prometheus.GaugeOpts{Name: "rollcall_instances", Help: "Registered instances."}, []string{"status"})
	for _, status := range statuses {
		m.instances[status] = instances.WithLabelValues(string(status))
	}
	events := auto.NewCounterVec(prometheus.CounterOpts{Name: "rollcall_events_total", Help: "Changes to instances, from any node."}, []string{"kind"})
	for _, kind := range eventKinds {
		m.events[kind] = events.WithLabelValues(string(kind))
	}
	pushes := auto.NewHistogramVec(prometheus.HistogramOpts{
		Name: "rollcall_xds_acknowledgement_seconds", Help: "Time from a change to a proxy's acknowledgement of it.",
		Buckets: prometheus.ExponentialBuckets(0.00025, 2, 18),
	}, []string{"type"})
	for t := range snapshot.TypeCount {
		m.pushes[t] = pushes.WithLabelValues(t.String()).(prometheus.Histogram)
	}
	return m
}

// Acknowledged is the xDS server's OnAcknowledged.
func (m *Metrics) Acknowledged(t snapshot.Type, sinceChange time.Duration) {
	m.pushes[t].Observe(sinceChange.Seconds())
}

// Follow counts a registry's instances, changes and heartbeats.
func (m *Metrics) Follow(reg *registry.Registry) {
	reg.ObserveHeartbeats(func(*registry.Entry, registry.Origin) { m.heartbeats.Inc() })
	reg.Follow(func(entries []*registry.Entry) {
		for _, entry := range entries {
			m.count(entry, 1)
		}
	}, func(event registry.Event) {
		m.count(event.Before, -1)
		m.count(event.After, 1)
		if counter := m.events[event.Kind]; counter != nil && event.Before != event.After {
			counter.Inc()
		}
	})
}

func (m *Metrics) count(entry *registry.Entry, delta float64) {
	if entry == nil {
		return
	}
	if gauge := m.instances[entry.Status]; gauge != nil {
		gauge.Add(delta)
	}
	if entry.Silent {
		m.silent.Add(delta)
	}
}

// Handler answers scrapes.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.Registry, promhttp.HandlerOpts{})
}

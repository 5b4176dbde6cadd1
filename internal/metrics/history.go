package metrics

import (
	"context"
	"net/url"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

const (
	sampleInterval = 5 * time.Second
	samplesKept    = 120
)

// Sample is what happened in the interval that ended at At.
type Sample struct {
	At                  time.Time `json:"at"`
	HeartbeatsPerSecond float64   `json:"heartbeatsPerSecond"`
	Evictions           int       `json:"evictions"`
	// The times from a change of endpoints to its acknowledgement are absent if there was none.
	MedianAck float64 `json:"ackSecondsP50,omitempty"`
	SlowAck   float64 `json:"ackSecondsP99,omitempty"`
}

// History is the last ten minutes, oldest first.
type History struct {
	IntervalSeconds float64  `json:"intervalSeconds"`
	Samples         []Sample `json:"samples"`
}

type history struct {
	mu      sync.Mutex
	samples []Sample
}

// totals are the counters at one moment.
type totals struct {
	at                    time.Time
	heartbeats, evictions float64
	acks                  *dto.Histogram
}

func read(metric prometheus.Metric) *dto.Metric {
	var value dto.Metric
	_ = metric.Write(&value) // counters and histograms never fail to
	return &value
}

func (m *Metrics) totals() totals {
	return totals{
		time.Now(), read(m.heartbeats).GetCounter().GetValue(), read(m.events[registry.Expired]).GetCounter().GetValue(),
		read(m.pushes[snapshot.Endpoints]).GetHistogram(),
	}
}

// Run takes samples until ctx is done.
func (m *Metrics) Run(ctx context.Context) {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for before := m.totals(); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := m.totals()
		sample := Sample{
			At:                  now.at,
			HeartbeatsPerSecond: (now.heartbeats - before.heartbeats) / now.at.Sub(before.at).Seconds(),
			Evictions:           int(now.evictions - before.evictions),
			MedianAck:           quantile(0.5, before.acks, now.acks),
			SlowAck:             quantile(0.99, before.acks, now.acks),
		}
		before = now
		m.history.mu.Lock()
		m.history.samples = append(m.history.samples[max(len(m.history.samples)-samplesKept+1, 0):], sample)
		m.history.mu.Unlock()
	}
}

// quantile estimates as Prometheus does, by interpolating within a bucket, from the observations between two readings.
func quantile(q float64, before, now *dto.Histogram) float64 {
	rank := q * float64(now.GetSampleCount()-before.GetSampleCount())
	if rank == 0 {
		return 0
	}
	var lower, below float64
	for i, bucket := range now.Bucket {
		within := float64(bucket.GetCumulativeCount() - before.Bucket[i].GetCumulativeCount())
		if within >= rank {
			return lower + (bucket.GetUpperBound()-lower)*(rank-below)/(within-below)
		}
		lower, below = bucket.GetUpperBound(), within
	}
	return lower
}

// History is a handler for the admin API.
func (m *Metrics) History(context.Context, url.Values) (History, error) {
	m.history.mu.Lock()
	defer m.history.mu.Unlock()
	return History{sampleInterval.Seconds(), append([]Sample{}, m.history.samples...)}, nil
}

package xds

import (
	"testing"
	"time"

	collectorv1 "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	metricsv1 "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

func encodeStats(tb testing.TB, metrics ...*metricsv1.Metric) []byte {
	encoded, err := proto.Marshal(&collectorv1.ExportMetricsServiceRequest{
		ResourceMetrics: []*metricsv1.ResourceMetrics{{ScopeMetrics: []*metricsv1.ScopeMetrics{{Metrics: metrics}}}},
	})
	if err != nil {
		tb.Fatal(err)
	}
	return encoded
}

func counter(name string, temporality metricsv1.AggregationTemporality) *metricsv1.Metric {
	return &metricsv1.Metric{Name: name, Data: &metricsv1.Metric_Sum{Sum: &metricsv1.Sum{
		AggregationTemporality: temporality, DataPoints: []*metricsv1.NumberDataPoint{{Value: &metricsv1.NumberDataPoint_AsInt{AsInt: 7}}},
	}}}
}

func TestOnlyRollcallsOwnDeltasAreReadWhateverTheirBuckets(t *testing.T) {
	const deltas, totals = metricsv1.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA, metricsv1.AggregationTemporality_AGGREGATION_TEMPORALITY_CUMULATIVE
	message := encodeStats(t, counter("other", deltas), counter("rollcall.call.of.a|", totals), counter("rollcall.call.of.b|", deltas),
		&metricsv1.Metric{Name: "rollcall.attempt.of.c.of.d|", Data: &metricsv1.Metric_Histogram{Histogram: &metricsv1.Histogram{
			AggregationTemporality: deltas,
			DataPoints:             []*metricsv1.HistogramDataPoint{{Count: 15, Sum: new(2.5), ExplicitBounds: []float64{0.5, 1, 7, 60000}, BucketCounts: []uint64{1, 2, 3, 4, 5}}},
		}}})
	histogram := snapshot.Sample{Name: "attempt", Fields: "c.of.d|", Count: 15, Time: 2500 * time.Microsecond}
	histogram.Buckets[0], histogram.Buckets[2], histogram.Buckets[len(snapshot.LatencyBounds)] = 3, 3, 9
	var read samples
	if err := read.addStats(message); err != nil || len(read.list) != 2 || read.list[0] != (snapshot.Sample{Name: "call", Fields: "b|", Count: 7}) || read.list[1] != histogram {
		t.Errorf("read %+v, %v", read.list, err)
	}
	for end := 1; end < len(message); end++ {
		if new(samples).addStats(message[:end]) == nil {
			t.Fatalf("the first %d bytes passed for a report", end)
		}
	}

	one := encodeStats(t, counter("rollcall.call.of.b|", deltas))
	for range maxSamples {
		message = append(message, one...)
	}
	if read = (samples{}); read.addStats(message) != nil || !read.overLimit || len(read.list) > maxSamples {
		t.Errorf("a report past the limit gave %d samples", len(read.list))
	}
}

package xds

import (
	"slices"
	"strings"
	"testing"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	alsv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	lrsv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	collectorv1 "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	metricsv1 "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// asSent returns data as an encoder writes the same message, or nil if it is none. The readers of reports need not
// merge a field that comes twice, since no encoder sends that.
func asSent(t *testing.T, data []byte, into proto.Message) []byte {
	if (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(data, into) != nil {
		return nil
	}
	return encode(t, into)
}

func FuzzStatisticsAgreeWithProtobuf(f *testing.F) {
	const deltas = metricsv1.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA
	f.Add(encodeStats(f, counter("other", deltas), counter("rollcall.call.of.a|", deltas),
		&metricsv1.Metric{Name: "rollcall.attempt.of.b|", Data: &metricsv1.Metric_Histogram{Histogram: &metricsv1.Histogram{
			AggregationTemporality: deltas,
			DataPoints:             []*metricsv1.HistogramDataPoint{{Count: 6, Sum: new(2.5), ExplicitBounds: []float64{1, 7}, BucketCounts: []uint64{1, 2, 3}}},
		}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		type figures struct {
			name, fields     string
			count, inBuckets uint64
		}
		var read samples
		if _ = read.addStats(data); len(read.list) > len(data) {
			t.Fatalf("%d bytes gave %d samples", len(data), len(read.list))
		}
		var request collectorv1.ExportMetricsServiceRequest
		if data = asSent(t, data, &request); data == nil {
			return
		}
		var got, want []figures
		for _, resource := range request.ResourceMetrics {
			for _, scope := range resource.ScopeMetrics {
				for _, metric := range scope.Metrics {
					name, fields, ok := snapshot.ParseStat(metric.Name)
					if !ok || len(metric.Name) > maxStatNameBytes ||
						metric.GetSum().GetAggregationTemporality() != deltas && metric.GetHistogram().GetAggregationTemporality() != deltas {
						continue
					}
					for _, point := range metric.GetSum().GetDataPoints() {
						want = append(want, figures{name, fields, uint64(point.GetAsInt()), 0})
					}
					for _, point := range metric.GetHistogram().GetDataPoints() {
						want = append(want, figures{name, fields, point.Count, totalOf(point.BucketCounts)})
					}
				}
			}
		}
		read = samples{}
		err := read.addStats(data)
		for _, sample := range read.list {
			got = append(got, figures{sample.Name, sample.Fields, sample.Count, totalOf(sample.Buckets[:])})
		}
		if want = slices.DeleteFunc(want, func(f figures) bool { return f.count == 0 }); err != nil || !read.overLimit && !slices.Equal(got, want) {
			t.Fatalf("got %v, %v; want %v", got, err, want)
		}
	})
}

func totalOf(counts []uint64) (total uint64) {
	for _, n := range counts {
		total += n
	}
	return total
}

var reportedAddress = &corev3.Address{Address: &corev3.Address_SocketAddress{SocketAddress: &corev3.SocketAddress{
	Address: "127.0.0.1", PortSpecifier: &corev3.SocketAddress_PortValue{PortValue: 8080},
}}}

func FuzzLoadReportsAgreeWithProtobuf(f *testing.F) {
	f.Add(encode(f, &lrsv3.LoadStatsRequest{Node: nodeWithExtensions, ClusterStats: []*endpointv3.ClusterStats{{
		ClusterName: "orders", UpstreamLocalityStats: []*endpointv3.UpstreamLocalityStats{
			{TotalSuccessfulRequests: 3, TotalErrorRequests: 1},
			{TotalSuccessfulRequests: 5, UpstreamEndpointStats: []*endpointv3.UpstreamEndpointStats{{Address: reportedAddress, TotalSuccessfulRequests: 5}}},
		},
	}}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var read samples
		var request lrsv3.LoadStatsRequest
		first := nodeReader{node: &corev3.Node{}}
		err, nodeErr := read.addLoad(data), first.decode(data)
		if asSent(t, data, &request) == nil || len(data) > maxStatNameBytes {
			return
		}
		if nodeErr != nil || first.node.Id != request.Node.GetId() || first.node.Cluster != request.Node.GetCluster() {
			t.Fatalf("the node is %v, %v; want %v", first.node, nodeErr, request.Node)
		}
		var got, want uint64
		for _, cluster := range request.ClusterStats {
			for _, locality := range cluster.UpstreamLocalityStats {
				if len(locality.UpstreamEndpointStats) == 0 {
					want += locality.TotalSuccessfulRequests
				}
				for _, endpoint := range locality.UpstreamEndpointStats {
					want += endpoint.TotalSuccessfulRequests
				}
			}
		}
		for _, sample := range read.list {
			if sample.Name == snapshot.LoadSuccess {
				got += sample.Count
			}
		}
		if err != nil || got != want {
			t.Fatalf("got %d successful calls, %v; want %d", got, err, want)
		}
	})
}

func FuzzUnansweredCallsAgreeWithProtobuf(f *testing.F) {
	entry := &accesslogv3.TCPAccessLogEntry{CommonProperties: &accesslogv3.AccessLogCommon{UpstreamCluster: "orders", UpstreamRemoteAddress: reportedAddress}}
	f.Add(encode(f, &alsv3.StreamAccessLogsMessage{
		Identifier: &alsv3.StreamAccessLogsMessage_Identifier{Node: nodeWithExtensions},
		LogEntries: &alsv3.StreamAccessLogsMessage_TcpLogs{TcpLogs: &alsv3.StreamAccessLogsMessage_TCPAccessLogEntries{LogEntry: []*accesslogv3.TCPAccessLogEntry{entry, entry}}},
	}))
	f.Fuzz(func(t *testing.T, data []byte) {
		collect := func(read func(*reportReader)) (calls []UnansweredCall) {
			read(&reportReader{seen: map[UnansweredCall]int{}, onCall: func(call UnansweredCall) {
				if !call.Endpoint.IsValid() || slices.Contains(calls, call) {
					t.Fatalf("%+v was passed on after %+v", call, calls)
				}
				calls = append(calls, call)
			}})
			return calls
		}
		collect(func(r *reportReader) { _ = r.decode(data) })
		var message alsv3.StreamAccessLogsMessage
		if data = asSent(t, data, &message); data == nil || len(data) > maxReports {
			return
		}
		var err error
		got := collect(func(r *reportReader) { err = r.decode(data) })
		want := collect(func(r *reportReader) {
			for _, entry := range message.GetTcpLogs().GetLogEntry() {
				r.report(entry.CommonProperties)
			}
		})
		if err != nil || !slices.Equal(got, want) {
			t.Fatalf("got %+v, %v; want %+v", got, err, want)
		}
	})
}

// A resource that a rejection does not name counts as applied, so no reason may hide a name.
func FuzzARejectionNamesEachResourceWhateverItsReasons(f *testing.F) {
	f.Add("malformed IP address: x, y", "")
	f.Add("a:\nb", "it goes on...(truncated)")
	f.Fuzz(func(t *testing.T, first, second string) {
		named, appliedRest := namedByEnvoy("Error adding/updating cluster(s) orders/canary: " + first + ", cart+grpc: " + second)
		if appliedRest && (!named["orders/canary"] || !named["cart+grpc"] || strings.HasSuffix(second, "(truncated)")) {
			t.Fatalf("all but %v count as applied", named)
		}
	})
}

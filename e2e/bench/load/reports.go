package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/netip"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	lrsv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	collectorv1 "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	metricsv1 "go.opentelemetry.io/proto/otlp/metrics/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
	"google.golang.org/protobuf/types/known/structpb"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/xds"
)

const (
	// Each app has proxiesPerApp, which call the same services. In one interval a proxy reaches instancesCalled of each.
	proxiesPerApp, instancesCalled = 4, 5
	// Each of those gets callsPerInstance that succeed. One in failingEvery fails one more.
	callsPerInstance, failingEvery = 30, 20
)

var envoyBuckets = []float64{0.5, 1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000, 60000, 300000, 600000, 1800000, 3600000}

// Reporter sends traffic reports as Envoy 1.40 does, on a connection of its own.
type Reporter struct {
	// Calls is how many each report tells of.
	Calls    uint64
	t        harness.T
	id, name string
	ctx      context.Context
	conn     *grpc.ClientConn
	report   *emptypb.Empty
}

// NewReporters connects a mesh's proxies.
func NewReporters(t harness.T, mesh Mesh, population *Population, addr string) (all []*Reporter) {
	instances := map[string][]Instance{}
	for _, instance := range population.All() {
		instances[instance.Service] = append(instances[instance.Service], instance)
	}
	for i := range mesh.Proxies {
		app, id := i/proxiesPerApp, fmt.Sprint("proxy-", i)
		name := population.Services[app%len(population.Services)]
		conn, err := grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithReadBufferSize(0))
		harness.Must(t, err)
		t.Cleanup(func() { conn.Close() })
		r := &Reporter{t: t, id: id, name: name, conn: conn, ctx: metadata.AppendToOutgoingContext(context.Background(), xds.NodeHeader, id, xds.ClusterHeader, name)}
		var called []Instance
		for _, service := range rand.New(rand.NewPCG(uint64(app), 5)).Perm(len(population.Services))[:min(mesh.Each, len(population.Services))] {
			members := instances[population.Services[service]]
			for n := range min(instancesCalled, len(members)) {
				called = append(called, members[(i*instancesCalled+n)%len(members)])
			}
		}
		r.encode(called)
		_, err = grpc_health_v1.NewHealthClient(conn).Check(r.ctx, &grpc_health_v1.HealthCheckRequest{})
		harness.Must(t, err)
		all = append(all, r)
	}
	return all
}

func (r *Reporter) encode(called []Instance) {
	const deltas = metricsv1.AggregationTemporality_AGGREGATION_TEMPORALITY_DELTA
	const someTime = 1_800_000_000e9
	var metrics []*metricsv1.Metric
	for n, instance := range called {
		name := func(stat string, status int) string {
			return fmt.Sprintf("rollcall.%s.of.|%s|%s|%d|-||", stat, instance.Service, netip.AddrPortFrom(netip.MustParseAddr(instance.IP), 8080), status)
		}
		attempts := func(status int, count uint64) {
			buckets := make([]uint64, len(envoyBuckets)+1)
			buckets[2], buckets[3] = count-count/3, count/3
			metrics = append(metrics, &metricsv1.Metric{Name: name(snapshot.AttemptStat, status), Data: &metricsv1.Metric_Histogram{Histogram: &metricsv1.Histogram{
				AggregationTemporality: deltas, DataPoints: []*metricsv1.HistogramDataPoint{{
					StartTimeUnixNano: someTime, TimeUnixNano: someTime, Count: count, Sum: new(4 * float64(count)), ExplicitBounds: envoyBuckets, BucketCounts: buckets,
				}},
			}}})
			r.Calls += count
		}
		if attempts(200, callsPerInstance); n%failingEvery == 0 {
			attempts(500, 1)
			metrics = append(metrics, &metricsv1.Metric{Name: name(snapshot.CallStat, 500), Data: &metricsv1.Metric_Sum{Sum: &metricsv1.Sum{
				AggregationTemporality: deltas, DataPoints: []*metricsv1.NumberDataPoint{{Value: &metricsv1.NumberDataPoint_AsInt{AsInt: 1}}},
			}}})
		}
	}
	encoded, err := proto.Marshal(&collectorv1.ExportMetricsServiceRequest{ResourceMetrics: []*metricsv1.ResourceMetrics{{
		ScopeMetrics: []*metricsv1.ScopeMetrics{{Metrics: metrics}},
	}}})
	harness.Must(r.t, err)
	r.report = &emptypb.Empty{}
	r.report.ProtoReflect().SetUnknown(encoded) // so that sending only copies
}

// OpenLoadReports opens the stream that every Envoy opens, and that this version is never asked to use.
func (r *Reporter) OpenLoadReports() {
	node := &corev3.Node{
		Id: r.id, Cluster: r.name, Metadata: &structpb.Struct{Fields: map[string]*structpb.Value{snapshot.ReportsKey: structpb.NewBoolValue(true)}},
		UserAgentVersionType: &corev3.Node_UserAgentBuildVersion{UserAgentBuildVersion: &corev3.BuildVersion{
			Version: &typev3.SemanticVersion{MajorNumber: 1, MinorNumber: 40},
		}},
	}
	node.ProtoReflect().SetUnknown(envoyExtensions())
	stream, err := lrsv3.NewLoadReportingServiceClient(r.conn).StreamLoadStats(context.Background())
	harness.Must(r.t, err)
	harness.Must(r.t, stream.Send(&lrsv3.LoadStatsRequest{Node: node}))
}

// Send sends one report.
func (r *Reporter) Send() {
	if err := r.conn.Invoke(r.ctx, "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export", r.report, &emptypb.Empty{}); err != nil {
		r.t.Errorf("a report failed: %v", err)
	}
}

package xds

import (
	"bytes"
	"context"
	"encoding/binary"
	"math"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// The headers in which a bootstrap's sink names its node, since OTLP does not.
const (
	NodeHeader    = "rollcall-node"
	ClusterHeader = "rollcall-cluster"
)

// Field numbers in OTLP's messages.
const (
	resourceMetricsField, scopeMetricsField, metricsField            = 1, 2, 2
	metricNameField, sumField, histogramField, pointsField           = 1, 7, 9, 1
	pointCountField, pointSumField, pointIntField                    = 4, 5, 6
	bucketCountsField, bucketBoundsField, temporalityField, asDeltas = 6, 7, 2, 1
)

// statsService is OTLP's metrics service. It is declared as a stream, which is the same on the wire, so that the
// interceptor checks the caller before anything is decoded.
func statsService(in *intake) *grpc.ServiceDesc {
	export := func(_ any, stream grpc.ServerStream) error {
		ctx := stream.Context()
		read := in.reader(ctx, header(ctx, NodeHeader), header(ctx, ClusterHeader), (*samples).addStats)
		if read.report.Cluster == "" {
			return status.Errorf(codes.InvalidArgument, "a report needs the header %s: Rollcall takes only its own proxies' metrics", ClusterHeader)
		}
		if err := receiveSoon(stream, read); err != nil {
			return err
		}
		if read.overLimit {
			return status.Errorf(codes.ResourceExhausted, "a report may have at most %d of Rollcall's statistics", maxSamples)
		}
		return stream.SendMsg(&emptypb.Empty{})
	}
	return &grpc.ServiceDesc{
		ServiceName: "opentelemetry.proto.collector.metrics.v1.MetricsService",
		Streams:     []grpc.StreamDesc{{StreamName: "Export", Handler: export, ClientStreams: true}},
	}
}

func header(ctx context.Context, name string) string {
	if values := metadata.ValueFromIncomingContext(ctx, name); len(values) > 0 {
		return values[0]
	}
	return ""
}

var ownStats = []byte(snapshot.StatScope + ".")

// addStats decodes Rollcall's own statistics, and passes over any others.
func (s *samples) addStats(message []byte) error {
	return eachAt(message, s.addMetric, resourceMetricsField, scopeMetricsField, metricsField)
}

// eachAt visits the messages that a path of field numbers leads to.
func eachAt(message []byte, visit func([]byte) error, path ...protowire.Number) error {
	if len(path) == 0 {
		return visit(message)
	}
	return eachField(message, func(f field) error {
		if f.number != path[0] {
			return nil
		}
		return eachAt(f.value, visit, path[1:]...)
	})
}

func (s *samples) addMetric(metric []byte) error {
	var name []byte
	var data field
	err := eachField(metric, func(f field) error {
		switch f.number {
		case metricNameField:
			name = f.value
		case sumField, histogramField:
			data = f
		}
		return nil
	})
	// Totals, from a sink that was edited, would be added again at each report.
	if err != nil || !bytes.HasPrefix(name, ownStats) || len(name) > maxStatNameBytes || numbersOf(data.value)[temporalityField] != asDeltas {
		return err
	}
	var sample snapshot.Sample
	var ok bool
	if sample.Name, sample.Fields, ok = snapshot.ParseStat(string(name)); !ok {
		return nil
	}
	return eachAt(data.value, func(point []byte) (err error) {
		if numbers := numbersOf(point); data.number == sumField {
			sample.Count = numbers[pointIntField]
		} else {
			sample.Count, sample.Time = numbers[pointCountField], fromMillis(numbers[pointSumField])
			sample.Buckets, err = bucketsOf(point)
		}
		s.add(&sample)
		return err
	}, pointsField)
}

// numbersOf returns a message's numeric fields by number, as far as it is well formed. A double is left as its bits.
func numbersOf(message []byte) (numbers [8]uint64) {
	for len(message) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(message)
		if tagSize < 0 {
			break
		}
		var value uint64
		var size int
		switch message = message[tagSize:]; kind {
		case protowire.VarintType:
			value, size = protowire.ConsumeVarint(message)
		case protowire.Fixed64Type:
			value, size = protowire.ConsumeFixed64(message)
		default:
			size = protowire.ConsumeFieldValue(number, kind, message)
		}
		if size < 0 {
			break
		}
		if message = message[size:]; int(number) < len(numbers) {
			numbers[number] = value
		}
	}
	return numbers
}

// fromMillis reads a double's bits, and keeps the result within a day.
func fromMillis(bits uint64) time.Duration {
	if millis := math.Float64frombits(bits); millis > 0 {
		return time.Duration(min(millis*float64(time.Millisecond), float64(24*time.Hour)))
	}
	return 0
}

// bucketsOf puts each of a point's buckets into the first of ours that reaches as far.
func bucketsOf(point []byte) (buckets [len(snapshot.LatencyBounds) + 1]uint64, err error) {
	var counts, bounds []byte
	err = eachField(point, func(f field) error {
		switch f.number {
		case bucketCountsField:
			counts = f.value
		case bucketBoundsField:
			bounds = f.value
		}
		return nil
	})
	for at := 0; at+8 <= len(counts); at += 8 {
		n, ours := binary.LittleEndian.Uint64(counts[at:]), len(snapshot.LatencyBounds)
		if n > 0 && at+8 <= len(bounds) {
			for upper := fromMillis(binary.LittleEndian.Uint64(bounds[at:])); ours > 0 && upper <= snapshot.LatencyBounds[ours-1]; {
				ours--
			}
		}
		buckets[ours] += n
	}
	return buckets, err
}

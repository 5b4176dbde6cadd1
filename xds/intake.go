package xds

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

const (
	// maxSamples is what Envoy may keep of histograms and counters together.
	maxSamples       = 20_000
	maxStatNameBytes = 1024
	// reportWait is how long a sender may take over a message that it has begun a call for.
	reportWait = 30 * time.Second
	// decodedReports is how many are held decoded at once. The rest wait as they came, which the guard has counted.
	decodedReports = 2
)

// TrafficReport is what a proxy has counted since its last.
type TrafficReport struct {
	// Node and Cluster are as the proxy gives them.
	Node, Cluster string
	// Samples is reused once OnTraffic has returned.
	Samples []snapshot.Sample
}

// samples are those of one report.
type samples struct {
	list      []snapshot.Sample
	overLimit bool
}

func (s *samples) add(sample *snapshot.Sample) {
	if s.overLimit = s.overLimit || len(s.list) == maxSamples; sample.Count > 0 && !s.overLimit {
		s.list = append(s.list, *sample)
	}
}

// intake passes traffic reports on. It lends out the room to decode them, so a burst or a steady flow makes little garbage.
type intake struct {
	onTraffic func(context.Context, TrafficReport)
	free      chan *samples
}

func newIntake(onTraffic func(context.Context, TrafficReport)) *intake {
	in := &intake{onTraffic, make(chan *samples, decodedReports)}
	for range decodedReports {
		in.free <- &samples{}
	}
	return in
}

// trafficReader passes on each message that it is given to decode, unless that is malformed or over the limit.
type trafficReader struct {
	*intake
	ctx       context.Context
	report    TrafficReport
	parse     func(*samples, []byte) error
	overLimit bool
}

func (in *intake) reader(ctx context.Context, node, cluster string, parse func(*samples, []byte) error) *trafficReader {
	return &trafficReader{intake: in, ctx: ctx, report: TrafficReport{Node: node, Cluster: cluster}, parse: parse}
}

func (r *trafficReader) decode(message []byte) error {
	room := <-r.free
	defer func() { r.free <- room }()
	*room = samples{list: room.list[:0]}
	err := r.parse(room, message)
	if r.overLimit = room.overLimit; err == nil && !r.overLimit {
		r.onTraffic(r.ctx, TrafficReport{r.report.Node, r.report.Cluster, room.list})
	}
	return err
}

// receiveSoon leaves the message unusable if it fails. The handler must then return, which ends the read.
func receiveSoon(stream grpc.ServerStream, message any) error {
	received := make(chan error, 1)
	go func() { received <- stream.RecvMsg(message) }()
	select {
	case err := <-received:
		return err
	case <-stream.Context().Done():
		return closingStatus(context.Cause(stream.Context()))
	case <-time.After(reportWait):
		return status.Errorf(codes.DeadlineExceeded, "no report came within %v", reportWait)
	}
}

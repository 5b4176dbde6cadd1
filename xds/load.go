package xds

import (
	"context"
	"errors"
	"net/netip"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	lrsv3 "github.com/envoyproxy/go-control-plane/envoy/service/load_stats/v3"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

const (
	loadNodeField, clusterStatsField = 1, 2
	// maxClusterStatsBytes has room for the endpoints of a very large service.
	maxClusterStatsBytes = 512 << 10
)

// loadReports is the load reporting service, for gRPC clients and for Envoys that have no stats access logger.
type loadReports struct {
	lrsv3.UnimplementedLoadReportingServiceServer
	intake   *intake
	stopping <-chan struct{}
}

func (l loadReports) StreamLoadStats(stream lrsv3.LoadReportingService_StreamLoadStatsServer) error {
	first := &nodeReader{node: &corev3.Node{}}
	if err := receiveSoon(stream, first); err != nil {
		return err
	}
	class, err := snapshot.ClassOf(first.node)
	if err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	// One bootstrap serves every version of Envoy, so all open this stream. One that gets no reply sends nothing more,
	// where one that was turned away would come back every few seconds with its whole node.
	failed := make(chan error, 1)
	if class.Reports == snapshot.ReportsCounts {
		read := l.intake.reader(stream.Context(), clip(first.node.Id), clip(first.node.Cluster), (*samples).addLoad)
		go func() { failed <- follow(stream, read) }()
	} else {
		go func() { failed <- stream.RecvMsg(&nodeReader{node: &corev3.Node{}}) }() // only to learn of its end
	}
	select {
	case err := <-failed:
		return closingStatus(err)
	case <-stream.Context().Done():
		return closingStatus(context.Cause(stream.Context()))
	case <-l.stopping:
		return status.Error(codes.Unavailable, "this server is shutting down")
	}
}

func follow(stream lrsv3.LoadReportingService_StreamLoadStatsServer, read *trafficReader) error {
	err := stream.Send(&lrsv3.LoadStatsResponse{
		SendAllClusters: true, ReportEndpointGranularity: true, LoadReportingInterval: durationpb.New(snapshot.ReportInterval),
	})
	for err == nil {
		err = stream.RecvMsg(read)
	}
	return err
}

// nodeReader decodes the node of a stream's first message.
type nodeReader struct{ node *corev3.Node }

func (r *nodeReader) decode(message []byte) error {
	size := 0
	return eachAt(message, func(node []byte) error {
		return eachNodeField(node, func(field []byte) error {
			if size += decodedSize(field); size > maxNodeBytes {
				return errors.New("the node is too large")
			}
			return merge.Unmarshal(field, r.node)
		})
	}, loadNodeField)
}

// addLoad passes over the node, which Envoy repeats in every report.
func (s *samples) addLoad(message []byte) error {
	return eachAt(message, func(encoded []byte) error {
		if len(encoded) > maxClusterStatsBytes || s.overLimit {
			return nil
		}
		var cluster endpointv3.ClusterStats
		err := proto.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(encoded, &cluster)
		for _, locality := range cluster.UpstreamLocalityStats {
			if len(locality.UpstreamEndpointStats) == 0 {
				version, _ := snapshot.LocalityVersion(locality.GetLocality().GetSubZone())
				s.addFigures(snapshot.Outcome{Cluster: cluster.ClusterName, Version: snapshot.VersionText(version)}, locality)
			}
			for _, endpoint := range locality.UpstreamEndpointStats {
				socket := endpoint.GetAddress().GetSocketAddress()
				ip, _ := netip.ParseAddr(socket.GetAddress())
				s.addFigures(snapshot.Outcome{Cluster: cluster.ClusterName, Endpoint: netip.AddrPortFrom(ip, uint16(socket.GetPortValue()))}, endpoint)
			}
		}
		return err
	}, clusterStatsField)
}

type load interface {
	GetTotalSuccessfulRequests() uint64
	GetTotalErrorRequests() uint64
	GetTotalRequestsInProgress() uint64
}

func (s *samples) addFigures(outcome snapshot.Outcome, l load) {
	for _, sample := range []snapshot.Sample{
		{Name: snapshot.LoadSuccess, Count: l.GetTotalSuccessfulRequests()},
		{Name: snapshot.LoadError, Count: l.GetTotalErrorRequests()},
		{Name: snapshot.LoadInProgress, Count: l.GetTotalRequestsInProgress()},
	} {
		if sample.Count > 0 && len(outcome.Cluster) <= maxStatNameBytes {
			sample.Fields = outcome.Fields()
			s.add(&sample)
		}
	}
}

// Reporting counts the connected proxies that report their traffic, and all of them.
func (s *Server) Reporting() (reporting, all int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.proxies {
		if p.profile.Reports != snapshot.NotReporting {
			reporting++
		}
	}
	return reporting, len(s.proxies)
}

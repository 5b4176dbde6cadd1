package xds

import (
	"net/netip"
	"strings"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	alsv3 "github.com/envoyproxy/go-control-plane/envoy/service/accesslog/v3"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

const (
	// A stream of reports ends after reportStreamTime or maxReports, and the proxy opens another when it has more.
	reportStreamTime = 10 * time.Second
	maxReports       = 1000
	maxReportBytes   = 8 << 10
	// A full stream is left unread for reportPause, and the proxy drops what it cannot send. Every call to a service
	// that is down is reported once for each attempt.
	reportPause = 2 * time.Second
	// One failed connection may be a lost packet.
	failedConnections = 2

	tcpLogsField, logEntryField = 3, 1
)

// UnansweredCall is a proxy's report of a call that got no connection, timed out, or was given up before any answer.
type UnansweredCall struct {
	Cluster  string
	Endpoint netip.AddrPort
	GRPC     bool
	// Unreachable says that no connection could be made.
	Unreachable bool
}

// reports is the access log service.
type reports struct {
	alsv3.UnimplementedAccessLogServiceServer
	onCall   func(UnansweredCall)
	stopping <-chan struct{}
}

func (r reports) StreamAccessLogs(stream alsv3.AccessLogService_StreamAccessLogsServer) error {
	failed := make(chan struct{})
	go func() {
		defer close(failed)
		read := &reportReader{onCall: r.onCall, seen: map[UnansweredCall]int{}}
		for messages := 0; max(messages, read.count) < maxReports; messages++ {
			if stream.RecvMsg(read) != nil { // returning ends the stream, and so this
				return
			}
		}
		select {
		case <-stream.Context().Done():
		case <-time.After(reportPause):
		}
	}()
	select {
	case <-failed:
	case <-r.stopping:
	case <-time.After(reportStreamTime):
	}
	return nil
}

// reportReader passes each distinct report of a stream on. It skips the node, which is most of the first message.
type reportReader struct {
	onCall func(UnansweredCall)
	seen   map[UnansweredCall]int
	count  int
}

func (r *reportReader) decode(message []byte) error {
	return eachField(message, func(logs field) error {
		if logs.number != tcpLogsField {
			return nil
		}
		return eachField(logs.value, func(f field) error {
			if r.count++; f.number != logEntryField || len(f.value) > maxReportBytes || r.count > maxReports {
				return nil
			}
			var entry accesslogv3.TCPAccessLogEntry
			err := proto.Unmarshal(f.value, &entry)
			r.report(entry.GetCommonProperties())
			return err
		})
	})
}

func (r *reportReader) report(entry *accesslogv3.AccessLogCommon) {
	socket := entry.GetUpstreamRemoteAddress().GetSocketAddress()
	ip, err := netip.ParseAddr(socket.GetAddress())
	call := UnansweredCall{
		Cluster: entry.GetUpstreamCluster(), Endpoint: netip.AddrPortFrom(ip, uint16(socket.GetPortValue())),
		GRPC:        strings.HasPrefix(entry.GetCustomTags()[snapshot.ContentTypeTag], "application/grpc"),
		Unreachable: entry.GetResponseFlags().GetUpstreamConnectionFailure() || entry.GetCustomTags()[snapshot.UnreachedTag] != "",
	}
	needed := 1
	if call.Unreachable {
		needed = failedConnections
	}
	if r.seen[call]++; err == nil && r.seen[call] == needed {
		r.onCall(call)
	}
}

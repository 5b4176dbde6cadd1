package snapshot

import (
	"net/netip"
	"strconv"
	"strings"
	"time"
)

// A statistic's full name is like rollcall.attempt.of.|orders|10.0.0.7:8080|200|||.
const (
	StatScope      = "rollcall"
	FieldSeparator = "|"
	statTag        = "of"
)

// The statistics that have an Outcome.
const (
	// AttemptStat is the time until an attempt's answer began.
	AttemptStat = "attempt"
	// UnansweredStat counts attempts that ended with no answer.
	UnansweredStat = "unanswered"
	// WaitingStat and WaitingGRPCStat count each WaitTick that an attempt spends with no answer.
	WaitingStat     = "waiting"
	WaitingGRPCStat = "waiting_grpc"
	// CallStat counts the calls that may have failed, as their callers saw them.
	CallStat = "call"
	// ConnectionStat counts a TCP service's connections.
	ConnectionStat = "connection"
	// LoadSuccess, LoadError and LoadInProgress stand for the figures of a load report.
	LoadSuccess    = "load_success"
	LoadError      = "load_error"
	LoadInProgress = "load_in_progress"
)

// ReportInterval is the time between a proxy's reports. It is Envoy's default for statistics.
const ReportInterval = 5 * time.Second

// LatencyBounds are the upper ends of a Sample's buckets. They are among Envoy's defaults.
var LatencyBounds = [...]time.Duration{
	time.Millisecond, 5 * time.Millisecond, 10 * time.Millisecond, 25 * time.Millisecond, 50 * time.Millisecond,
	100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond, time.Second, 2500 * time.Millisecond,
	5 * time.Second, 10 * time.Second, 30 * time.Second,
}

// Sample is the growth of one statistic since a proxy's last report.
type Sample struct {
	Name string
	// Fields holds the values of the log's fields, each followed by FieldSeparator.
	Fields string
	Count  uint64
	// Only a histogram has Time, which is the sum, and Buckets.
	Time    time.Duration
	Buckets [len(LatencyBounds) + 1]uint64
}

// ParseStat splits a statistic's full name.
func ParseStat(full string) (name, fields string, ok bool) {
	rest, ok := strings.CutPrefix(full, StatScope+".")
	name, fields, tagged := strings.Cut(rest, "."+statTag+".")
	return name, fields, ok && tagged
}

// Outcome is where some attempts or calls went, and how they ended. What is unknown is zero.
type Outcome struct {
	ViewPort uint16
	Cluster  string
	Endpoint netip.AddrPort
	Status   int
	// Flags are Envoy's response flags and an inbound sidecar's mark, joined by commas.
	Flags      string
	GRPCStatus int
	// Version is known to a gRPC client, which reports no endpoints, from the locality of a service with a rollout.
	Version string
}

// ParseOutcome reads a Sample's Fields.
func ParseOutcome(fields string) (o Outcome) {
	next := func() (field string) {
		if field, fields, _ = strings.Cut(fields, FieldSeparator); field == "-" {
			return ""
		}
		return field
	}
	number := func() int {
		field := next()
		if field == "" { // the usual case, for which an error would be allocated
			return 0
		}
		n, _ := strconv.ParseUint(field, 10, 16)
		return int(n)
	}
	o.ViewPort, o.Cluster = uint16(number()), next()
	o.Endpoint, _ = netip.ParseAddrPort(next())
	o.Status, o.Flags, o.GRPCStatus = number(), next(), number()
	o.Version = strings.TrimSuffix(fields, FieldSeparator)
	return o
}

// Fields reverses ParseOutcome.
func (o Outcome) Fields() string {
	var endpoint string
	if o.Endpoint.IsValid() {
		endpoint = o.Endpoint.String()
	}
	fields := []string{strconv.Itoa(int(o.ViewPort)), o.Cluster, endpoint, strconv.Itoa(o.Status), o.Flags, strconv.Itoa(o.GRPCStatus), o.Version}
	return strings.Join(fields, FieldSeparator) + FieldSeparator
}

// The flags that say that an inbound sidecar could not connect to its application, or got no response from it.
const NotConnectedFlag, NoResponseFlag = notConnected, noResponse

// HasFlag reports whether any of the flags is set.
func (o Outcome) HasFlag(flags ...string) bool {
	for set := range strings.SplitSeq(o.Flags, ",") {
		for _, flag := range flags {
			if set == flag {
				return true
			}
		}
	}
	return false
}

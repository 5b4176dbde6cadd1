package snapshot

import (
	"strings"
	"time"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	logdatav3 "github.com/envoyproxy/go-control-plane/envoy/data/accesslog/v3"
	statslogv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/access_loggers/stats/v3"
	routerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/router/v3"
	tcpproxyv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/tcp_proxy/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// This file has Envoy count its own traffic, in statistics that the bootstrap's sink sends to Rollcall. A call that
// succeeds costs one histogram update. Each statistic has one tag, which holds all that ParseStat reads back.

// maxStats bounds the histograms, and the counters, that one Envoy keeps for reports.
const maxStats = 10_000

// grpcStatusSent is empty for a stream that its caller cancelled, which GRPC_STATUS_NUMBER would take for UNKNOWN.
const grpcStatusSent = "%RESP(grpc-status):2%%TRAILER(grpc-status):2%"

// addCallStats adds the logs of a listener's attempts to its router, and returns those of its calls.
func (p *Proxy) addCallStats(listener string, router *routerv3.Router) []*accesslogv3.AccessLog {
	if p.class.Reports != ReportsAll {
		return nil
	}
	ended, periodic := logType(logdatav3.AccessLogType_UpstreamEnd), logType(logdatav3.AccessLogType_UpstreamPeriodic)
	noStatus, isGRPC := statusIs(accesslogv3.ComparisonFilter_EQ, 0), hasContentType("application/grpc", false)
	unanswered := allOf(noStatus, anyOf(responseFlags(), tookAtLeast(leastWait)))
	flags := "%RESPONSE_FLAGS%"
	if p.class.Identified {
		flags += ",%RESP(" + failureHeader + "):7%"
	}
	outcome := outcomeFields(listener, "%RESPONSE_CODE%", flags, grpcStatusSent)
	waiting := outcomeFields(listener, "", "", "")

	router.UpstreamLogOptions = &routerv3.Router_UpstreamAccessLogOptions{UpstreamLogFlushInterval: durationpb.New(WaitTick)}
	router.UpstreamLog = append(router.UpstreamLog,
		p.statsLog(allOf(ended, statusIs(accesslogv3.ComparisonFilter_GE, 1)), &statslogv3.Config{
			Histograms: []*statslogv3.Config_Histogram{{
				Stat: stat(AttemptStat, outcome), Unit: statslogv3.Config_Histogram_Milliseconds, ValueFormat: "%RESPONSE_DURATION%",
			}},
		}),
		p.CountingLog(UnansweredStat, allOf(ended, unanswered), outcome...),
		p.CountingLog(WaitingStat, allOf(periodic, noStatus, hasContentType("application/grpc", true)), waiting...),
		p.CountingLog(WaitingGRPCStat, allOf(periodic, noStatus, isGRPC), waiting...),
	)
	failed := anyOf(
		statusIs(accesslogv3.ComparisonFilter_GE, 500), allOf(noStatus, tookAtLeast(leastWait)),
		responseFlags("UH", "UF", "UO", "OM", "UT", "SI", "UC", "UR", "UPE", "DPE"),
		allOf(isGRPC, &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_GrpcStatusFilter{
			GrpcStatusFilter: &accesslogv3.GrpcStatusFilter{Statuses: []accesslogv3.GrpcStatusFilter_Status{accesslogv3.GrpcStatusFilter_OK}, Exclude: true},
		}}),
	)
	// A route's timeout sets no flag on the attempt that it ends, so a short one is seen only here.
	cutShort := allOf(responseFlags("UT"), statusIs(accesslogv3.ComparisonFilter_EQ, 504), tookAtMost(leastWait-time.Millisecond))
	return []*accesslogv3.AccessLog{p.CountingLog(CallStat, failed, outcome...), p.CountingLog(UnansweredStat, cutShort, outcome...)}
}

// addConnectionStats counts a connection as a call once it is made, since a pool may keep it for days.
func (p *Proxy) addConnectionStats(listener string, proxy *tcpproxyv3.TcpProxy) {
	if p.class.Reports != ReportsAll {
		return
	}
	connected := logType(logdatav3.AccessLogType_TcpUpstreamConnected)
	ended := logType(logdatav3.AccessLogType_TcpConnectionEnd)
	proxy.AccessLogOptions = &tcpproxyv3.TcpProxy_TcpAccessLogOptions{FlushAccessLogOnConnected: true}
	for _, log := range proxy.AccessLog {
		if log.Filter == nil {
			log.Filter = ended
		} else {
			log.Filter = allOf(ended, log.Filter)
		}
	}
	proxy.AccessLog = append(proxy.AccessLog,
		p.CountingLog(ConnectionStat, connected, outcomeFields(listener, "", "", "")...),
		p.CountingLog(ConnectionStat, allOf(ended, responseFlags("UF", "UH", "UO", "URX")), outcomeFields(listener, "", "%RESPONSE_FLAGS%", "")...),
	)
}

// outcomeFields are in the order that ParseOutcome reads.
func outcomeFields(listener, status, flags, grpcStatus string) []string {
	port, isView := strings.CutPrefix(listener, "view/")
	if !isView {
		port = ""
	}
	return []string{port, "%UPSTREAM_CLUSTER_RAW%", "%UPSTREAM_HOST%", status, flags, grpcStatus}
}

// CountingLog counts what passes a filter, apart for each value of the fields. Those are access log formats, and
// must have few values, with no | in any but the last. Only a proxy that ReportsAll can take the log.
func (p *Proxy) CountingLog(name string, filter *accesslogv3.AccessLogFilter, fields ...string) *accesslogv3.AccessLog {
	return p.statsLog(filter, &statslogv3.Config{
		Counters: []*statslogv3.Config_Counter{{Stat: stat(name, fields), ValueFixed: wrapperspb.UInt64(1)}},
	})
}

// stat ends the tag with a separator, because Envoy would trim a dot there.
func stat(name string, fields []string) *statslogv3.Config_Stat {
	return &statslogv3.Config_Stat{Name: name, Tags: []*statslogv3.Config_Tag{{
		Name: statTag, ValueFormat: strings.Join(fields, FieldSeparator) + FieldSeparator,
	}}}
}

func (p *Proxy) statsLog(filter *accesslogv3.AccessLogFilter, config *statslogv3.Config) *accesslogv3.AccessLog {
	if p.class.limitsStats {
		config.StatsScope = &typev3.Scope{
			Prefix: StatScope, SharingName: StatScope, EnableEviction: true, MaxHistograms: count(maxStats), MaxCounters: count(maxStats),
		}
	} else {
		config.StatPrefix = StatScope //nolint:staticcheck // the only way before Envoy 1.39
	}
	return &accesslogv3.AccessLog{
		Name: "envoy.access_loggers.stats", Filter: filter, ConfigType: &accesslogv3.AccessLog_TypedConfig{TypedConfig: pack(config)},
	}
}

// WaitTick is how often an attempt that has no answer yet is counted.
const WaitTick = time.Second

package snapshot

import (
	"net/http"
	"strings"

	accesslogv3 "github.com/envoyproxy/go-control-plane/envoy/config/accesslog/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// RefusalStat counts the calls that an inbound sidecar turns away, or would. Other calls cost it no statistic.
const RefusalStat = "refusal"

const (
	enforcedResult, shadowResult = "enforced_engine_result", "shadow_engine_result"
	denied                       = "denied"
)

// Refusal is a RefusalStat's fields. With no flag set, the application itself answered 403 or 429.
type Refusal struct {
	Caller                     string
	Denied, WouldDeny, Limited bool
}

// ParseRefusal returns the zero Refusal for fields that no sidecar sends.
func ParseRefusal(fields []string) Refusal {
	if len(fields) != 4 {
		return Refusal{}
	}
	_, caller, _ := strings.Cut(fields[3], "/app/")
	return Refusal{Caller: caller, Denied: fields[0] == denied, WouldDeny: fields[1] == denied, Limited: Outcome{Flags: fields[2]}.HasFlag("RL")}
}

// refusalLogs count by the verdicts of the RBAC filter with the name.
func (in Inbound) refusalLogs(filter string) []*accesslogv3.AccessLog {
	if in.Class.Reports != ReportsAll {
		return nil
	}
	result := func(key string) string { return "%DYNAMIC_METADATA(" + filter + ":" + key + ")%" }
	turnedAway := &accesslogv3.AccessLogFilter{FilterSpecifier: &accesslogv3.AccessLogFilter_MetadataFilter{MetadataFilter: &accesslogv3.MetadataFilter{
		MatchIfKeyNotFound: wrapperspb.Bool(false),
		Matcher: &matcherv3.MetadataMatcher{
			Filter: filter,
			Path:   []*matcherv3.MetadataMatcher_PathSegment{{Segment: &matcherv3.MetadataMatcher_PathSegment_Key{Key: shadowResult}}},
			Value:  &matcherv3.ValueMatcher{MatchPattern: &matcherv3.ValueMatcher_StringMatch{StringMatch: exactly(denied)}},
		},
	}}}
	if filter == rbacFilter {
		turnedAway = anyOf(turnedAway, hasStatus(http.StatusForbidden), hasStatus(http.StatusTooManyRequests))
	}
	log := (&Proxy{class: in.Class}).CountingLog(RefusalStat, turnedAway, result(enforcedResult), result(shadowResult), "%RESPONSE_FLAGS%", peerID)
	return []*accesslogv3.AccessLog{log}
}

func hasStatus(status uint32) *accesslogv3.AccessLogFilter {
	return statusIs(accesslogv3.ComparisonFilter_EQ, status)
}

package snapshot

import (
	"cmp"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	sessionv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/stateful_session/v3"
	cookiev3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/stateful_session/cookie/v3"
	headerv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/stateful_session/header/v3"
	hostsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/host/previous_hosts/v3"
	prioritiesv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/retry/priority/previous_priorities/v3"
	typehttpv3 "github.com/envoyproxy/go-control-plane/envoy/type/http/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// neverArrived are the failures after which no application can have acted on a request.
var neverArrived = []string{"connect-failure", "refused-stream", "reset-before-request"}

var otherHost = []*routev3.RetryPolicy_RetryHostPredicate{{
	Name:       "envoy.retry_host_predicates.previous_hosts",
	ConfigType: &routev3.RetryPolicy_RetryHostPredicate_TypedConfig{TypedConfig: pack(&hostsv3.PreviousHostsPredicate{})},
}}

// How much of a request's body is kept for a retry, unless the policy says. Envoy cannot bound the total, so a gateway,
// which any stranger can call, keeps little.
const (
	sidecarBodyMiB = 32
	gatewayBodyMiB = 1
)

// maxDraws is how often a retry draws to find an instance that it has not tried. Least request favours the dead.
const maxDraws = 1000

// otherTier lets a request leave a tier after so many attempts there, for when its instances have all just died.
func otherTier(attempts int) *routev3.RetryPolicy_RetryPriority {
	return &routev3.RetryPolicy_RetryPriority{
		Name: "envoy.retry_priorities.previous_priorities",
		ConfigType: &routev3.RetryPolicy_RetryPriority_TypedConfig{
			TypedConfig: pack(&prioritiesv3.PreviousPrioritiesConfig{UpdateFrequency: int32(attempts)}),
		},
	}
}

// stayInSubset has retries try the subset's other instances first. Its last retry, at the latest, may leave.
func stayInSubset(retries *routev3.RetryPolicy, p *policy.Settings) {
	const attempts = 5
	retries.RetryPriority = otherTier(attemptsPerTier(p, max(min(*p.Retries.Count, attempts), 1)))
}

func envoyAction(p *policy.Settings) *routev3.RouteAction {
	return &routev3.RouteAction{
		Timeout:     durationpb.New(*p.Timeouts.Request),
		IdleTimeout: durationpb.New(*p.Timeouts.Idle),
		HashPolicy:  hashPolicy(p.Hash),
		RetryPolicy: &routev3.RetryPolicy{
			RetryOn:                       strings.Join(slices.Concat(neverArrived, p.Retries.GRPCStatuses), ","),
			NumRetries:                    count(*p.Retries.Count),
			PerTryTimeout:                 unlessZero(*p.Timeouts.PerTry),
			RetryBackOff:                  backoff(p.Retries),
			RetryHostPredicate:            otherHost,
			RetryPriority:                 otherTier(attemptsPerTier(p, 1)),
			HostSelectionRetryMaxAttempts: maxDraws,
		},
	}
}

func backoff(retries policy.Retries) *routev3.RetryPolicy_RetryBackOff {
	return &routev3.RetryPolicy_RetryBackOff{BaseInterval: durationpb.New(*retries.Backoff)}
}

func hashPolicy(key *policy.RequestKey) []*routev3.RouteAction_HashPolicy {
	if key == nil {
		return nil
	}
	if key.Cookie != "" {
		return []*routev3.RouteAction_HashPolicy{{PolicySpecifier: &routev3.RouteAction_HashPolicy_Cookie_{
			Cookie: &routev3.RouteAction_HashPolicy_Cookie{Name: key.Cookie},
		}}}
	}
	return []*routev3.RouteAction_HashPolicy{{PolicySpecifier: &routev3.RouteAction_HashPolicy_Header_{
		Header: &routev3.RouteAction_HashPolicy_Header{HeaderName: strings.ToLower(key.Header)},
	}}}
}

// withRequestPolicy switches on the filters that the policy needs. Where it retries more for some methods, those
// get a route of their own: Envoy's own way to limit retries by method would deny the others every retry.
func withRequestPolicy(route *routev3.Route, p *policy.Settings) []*routev3.Route {
	if p.HintHeader != nil {
		configureFilter(route, hintFilter, pack(hintConfig(*p.HintHeader)))
	}
	if p.Sticky != nil {
		configureFilter(route, stickyFilter, pack(&sessionv3.StatefulSessionPerRoute{Override: &sessionv3.StatefulSessionPerRoute_StatefulSession{
			StatefulSession: &sessionv3.StatefulSession{SessionState: sessionState(*p.Sticky)},
		}}))
	}
	// A body goes on arriving while a retry waits, so a request whose body is not kept cannot be retried.
	route.RequestBodyBufferLimit = wrapperspb.UInt64(uint64(*cmp.Or(p.Retries.BodyMiB, new(sidecarBodyMiB))) << 20)
	if (*p.Retries.NoResponse || len(p.Retries.Statuses) > 0) && len(p.Retries.Methods) > 0 {
		return []*routev3.Route{withWiderRetries(route, p.Retries), route}
	}
	return []*routev3.Route{route}
}

func withWiderRetries(route *routev3.Route, retries policy.Retries) *routev3.Route {
	route = proto.CloneOf(route)
	route.Match.Headers = append(route.Match.Headers, methodIn(retries.Methods))
	wider := route.GetRoute().RetryPolicy
	if *retries.NoResponse {
		wider.RetryOn += ",reset"
	}
	if len(retries.Statuses) > 0 {
		wider.RetryOn += ",retriable-status-codes"
	}
	for _, status := range retries.Statuses {
		wider.RetriableStatusCodes = append(wider.RetriableStatusCodes, uint32(status))
	}
	return route
}

func hintConfig(header string) *tometadatav3.Config {
	return &tometadatav3.Config{RequestRules: []*tometadatav3.Config_Rule{{
		Header:          header,
		OnHeaderPresent: &tometadatav3.Config_KeyValuePair{MetadataNamespace: balancerNamespace, Key: hintKey},
	}}}
}

func sessionState(key policy.RequestKey) *corev3.TypedExtensionConfig {
	if key.Header != "" {
		return extension("envoy.http.stateful_session.header", &headerv3.HeaderBasedSessionState{Name: key.Header})
	}
	return extension("envoy.http.stateful_session.cookie", &cookiev3.CookieBasedSessionState{
		Cookie: &typehttpv3.Cookie{Name: key.Cookie, Path: "/"},
	})
}

package snapshot

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	delayv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/common/fault/v3"
	faultv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/fault/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// This file translates a route's options: header edits, mirrors, faults and hedging.

const faultFilter = "envoy.filters.http.fault"

// defaultHedges bounds the load that hedging adds to a service whose instances are all slow.
const defaultHedges = 2

// editHeaders adds edits to those that a route has, and so overrides them.
func editHeaders(route *routev3.Route, edits policy.HeaderEdits) {
	edit := func(set *[]*corev3.HeaderValueOption, remove *[]string, edit policy.HeaderEdit) {
		for _, name := range edit.Remove {
			// Envoy removes headers before it sets any.
			*set = slices.DeleteFunc(*set, func(h *corev3.HeaderValueOption) bool { return strings.EqualFold(h.Header.Key, name) })
			*remove = append(*remove, strings.ToLower(name))
		}
		for _, name := range slices.Sorted(maps.Keys(edit.Set)) {
			*set = append(*set, setHeader(strings.ToLower(name), strings.ReplaceAll(edit.Set[name], "%", "%%")))
		}
	}
	edit(&route.RequestHeadersToAdd, &route.RequestHeadersToRemove, edits.RequestHeaders)
	edit(&route.ResponseHeadersToAdd, &route.ResponseHeadersToRemove, edits.ResponseHeaders)
}

func mirrorTo(cluster ClusterName, percent *float64) []*routev3.RouteAction_RequestMirrorPolicy {
	return []*routev3.RouteAction_RequestMirrorPolicy{{
		Cluster:         cluster.String(),
		RuntimeFraction: &corev3.RuntimeFractionalPercent{DefaultValue: share(percent)},
		// The suffix makes an address an invalid Host.
		DisableShadowHostSuffixAppend: true,
	}}
}

// share takes nil for all.
func share(percent *float64) *typev3.FractionalPercent {
	return &typev3.FractionalPercent{
		Numerator:   uint32(math.Round(*cmp.Or(percent, new(100.0)) * 10_000)),
		Denominator: typev3.FractionalPercent_MILLION,
	}
}

func hasFaults(rule policy.Rule) bool { return rule.Delay != nil || rule.Abort != nil }

func injectFaults(route *routev3.Route, rule policy.Rule) {
	if !hasFaults(rule) {
		return
	}
	fault := &faultv3.HTTPFault{}
	if delay := rule.Delay; delay != nil {
		fault.Delay = &delayv3.FaultDelay{
			FaultDelaySecifier: &delayv3.FaultDelay_FixedDelay{FixedDelay: durationpb.New(delay.For)},
			Percentage:         share(delay.Percent),
		}
	}
	if abort := rule.Abort; abort != nil {
		fault.Abort = &faultv3.FaultAbort{
			ErrorType:  &faultv3.FaultAbort_HttpStatus{HttpStatus: uint32(abort.Status)},
			Percentage: share(abort.Percent),
		}
	}
	configureFilter(route, faultFilter, pack(fault))
}

// withRepeats adds mirrors and hedging, which send a request more than once. Envoy does both to whatever a route takes,
// so they go in copies that match only safe requests. A rule that lists an unsafe method has that mirrored too.
func (s Service) withRepeats(routes []*routev3.Route, rule policy.Rule, grpc bool) []*routev3.Route {
	if rule.HedgeAfter == nil && rule.Mirror == nil {
		return routes
	}
	var safe []*routev3.Route
	for _, route := range routes {
		repeating := proto.CloneOf(route)
		repeating.Match.Headers = append(repeating.Match.Headers, methodIn(policy.SafeMethods),
			&routev3.HeaderMatcher{Name: "upgrade", HeaderMatchSpecifier: &routev3.HeaderMatcher_PresentMatch{PresentMatch: false}})
		if rule.HedgeAfter != nil {
			hedge(repeating.GetRoute(), rule)
		}
		if rule.Mirror != nil {
			mirrors := mirrorTo(mirrorCluster(s.Name, rule.Mirror, grpc), rule.Mirror.Percent)
			repeating.GetRoute().RequestMirrorPolicies = mirrors
			if slices.ContainsFunc(rule.Methods, func(method string) bool { return !slices.Contains(policy.SafeMethods, method) }) {
				route.GetRoute().RequestMirrorPolicies = mirrors
			}
		}
		safe = append(safe, repeating)
	}
	return append(safe, routes...)
}

func hedge(action *routev3.RouteAction, rule policy.Rule) {
	action.HedgePolicy = &routev3.HedgePolicy{HedgeOnPerTryTimeout: true}
	action.RetryPolicy.PerTryTimeout = durationpb.New(*rule.HedgeAfter)
	action.RetryPolicy.NumRetries = count(*cmp.Or(rule.Retries.Count, new(defaultHedges)))
	if len(rule.Subsets) > 0 {
		stayInSubset(action.RetryPolicy, rule.Settings)
	}
}

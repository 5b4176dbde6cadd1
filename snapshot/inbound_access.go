package snapshot

import (
	"cmp"
	"maps"
	"net/http"
	"slices"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	rbacconfigv3 "github.com/envoyproxy/go-control-plane/envoy/config/rbac/v3"
	routev3 "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	descriptorv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/common/ratelimit/v3"
	ratelimitv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/local_ratelimit/v3"
	rbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/rbac/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	tcprbacv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/rbac/v3"
	sslinputsv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/matching/common_inputs/ssl/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
	typev3 "github.com/envoyproxy/go-control-plane/envoy/type/v3"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// This file translates allow and rate-limit for an inbound sidecar.

const (
	rbacFilter    = "envoy.filters.http.rbac"
	tcpRBACFilter = "envoy.filters.network.rbac"
	peerID        = "%DOWNSTREAM_PEER_URI_SAN%"
	// maxLimitedCallers is how many apps a sidecar keeps a bucket for. Past it, the least recent starts afresh.
	maxLimitedCallers = 10_000
)

// accessFilters do nothing until a route table configures them. A refused call uses none of the rate limit.
func accessFilters() []*hcmv3.HttpFilter {
	allow := httpFilter(rbacFilter, &rbacv3.RBAC{})
	limit := httpFilter(rateLimitFilter, &ratelimitv3.LocalRateLimit{StatPrefix: InboundListener})
	allow.Disabled, limit.Disabled = true, true
	return []*hcmv3.HttpFilter{allow, limit}
}

func (in Inbound) refusalReplies() []*hcmv3.ResponseMapper {
	say := func(status uint32, text string) *hcmv3.ResponseMapper {
		return &hcmv3.ResponseMapper{Filter: hasStatus(status), BodyFormatOverride: &corev3.SubstitutionFormatString{
			Format: &corev3.SubstitutionFormatString_TextFormatSource{TextFormatSource: inline(text + "\n")},
		}}
	}
	return []*hcmv3.ResponseMapper{
		say(http.StatusForbidden, in.App+" refuses this call: no entry of its allow list covers this request from "+peerID),
		say(http.StatusTooManyRequests, "this instance of "+in.App+" has reached its rate-limit"),
	}
}

// awaitsRules reports whether the app may turn out to serve a service that has an allow list, under another name.
func (in Inbound) awaitsRules() bool {
	refuses := func(service string) bool { return in.Policy.Service(service).Refuses() }
	return len(in.Services) == 0 && !refuses(in.App) && slices.ContainsFunc(in.Policy.Names(), refuses)
}

// identity matches an app's SPIFFE ID.
func (in Inbound) identity(app string) *matcherv3.StringMatcher {
	if app == policy.AnyApp {
		return startingWith(workload.SPIFFEID(in.TrustDomain, ""))
	}
	return exactly(workload.SPIFFEID(in.TrustDomain, app))
}

// tcpCallers are the apps that every allow list lets make any request, since a TCP sidecar reads none.
func (in Inbound) tcpCallers() (callers []*matcherv3.StringMatcher) {
	if in.awaitsRules() {
		return nil
	}
	apps := map[string]bool{policy.AnyApp: true}
	lists := slices.DeleteFunc(in.policies(), func(p *policy.Service) bool { return !p.Refuses() })
	for _, p := range lists {
		for _, entry := range p.Allow {
			apps[entry.App] = true
		}
	}
	for _, app := range slices.Sorted(maps.Keys(apps)) {
		lacks := func(p *policy.Service) bool {
			return !slices.ContainsFunc(p.Allow, func(entry policy.Allowed) bool { return entry.Names(app) && entry.CoversAll() })
		}
		if !slices.ContainsFunc(lists, lacks) {
			callers = append(callers, in.identity(app))
		}
	}
	return callers
}

// tcpDryRun returns the filter that marks the connections which a dry run would refuse, or nil if there is no dry run.
func (in Inbound) tcpDryRun() *tcprbacv3.RBAC {
	var lists []*rbacconfigv3.Principal
	for _, p := range in.policies() {
		if p.AllowDryRun {
			lists = append(lists, in.covered(slices.DeleteFunc(slices.Clone(p.Allow), func(entry policy.Allowed) bool { return !entry.CoversAll() })))
		}
	}
	if lists == nil {
		return nil
	}
	return &tcprbacv3.RBAC{StatPrefix: InboundListener, ShadowRules: allowing(lists)}
}

// accessRules configures accessFilters. Of several services' rate limits, the lowest applies.
func (in Inbound) accessRules() map[string]*anypb.Any {
	var enforced, dryRun []*rbacconfigv3.Principal
	var limits []policy.InboundLimit
	for _, p := range in.policies() {
		if p.Refuses() {
			enforced = append(enforced, in.covered(p.Allow))
		} else if p.Allow != nil {
			dryRun = append(dryRun, in.covered(p.Allow))
		}
		if p.RateLimit != nil {
			limits = append(limits, *p.RateLimit)
		}
	}
	configs := map[string]*anypb.Any{}
	if enforced != nil || dryRun != nil {
		configs[rbacFilter] = pack(&rbacv3.RBACPerRoute{Rbac: &rbacv3.RBAC{Rules: allowing(enforced), ShadowRules: allowing(dryRun)}})
	}
	if limits != nil {
		rate := func(l policy.InboundLimit) float64 { return float64(l.Requests) / l.Period().Seconds() }
		configs[rateLimitFilter] = pack(inboundLimit(slices.MinFunc(limits, func(a, b policy.InboundLimit) int { return cmp.Compare(rate(a), rate(b)) })))
	}
	return configs
}

// allowing lets through the requests that every list covers. With no list it is nil, which judges nothing.
func allowing(lists []*rbacconfigv3.Principal) *rbacconfigv3.RBAC {
	if lists == nil {
		return nil
	}
	return &rbacconfigv3.RBAC{Policies: map[string]*rbacconfigv3.Policy{"allow": {
		Permissions: []*rbacconfigv3.Permission{{Rule: &rbacconfigv3.Permission_Any{Any: true}}},
		Principals:  []*rbacconfigv3.Principal{everyOf(lists...)},
	}}}
}

func (in Inbound) covered(entries []policy.Allowed) *rbacconfigv3.Principal {
	if len(entries) == 0 {
		return not(&rbacconfigv3.Principal{Identifier: &rbacconfigv3.Principal_Any{Any: true}})
	}
	var covered []*rbacconfigv3.Principal
	for _, entry := range entries {
		conditions := []*rbacconfigv3.Principal{{Identifier: &rbacconfigv3.Principal_Authenticated_{
			Authenticated: &rbacconfigv3.Principal_Authenticated{PrincipalName: in.identity(entry.App)},
		}}}
		if len(entry.Methods) > 0 {
			conditions = append(conditions, &rbacconfigv3.Principal{Identifier: &rbacconfigv3.Principal_Header{Header: methodIn(entry.Methods)}})
		}
		if root := entry.Root(); root != "" {
			// Sidecars pass paths on as they are, so one that climbs is refused rather than resolved.
			conditions = append(conditions, someOf(pathIs(exactly(root)), pathIs(startingWith(root+"/"))),
				not(pathIs(matching(`\C*(?:`+policy.ParentSegment+`)\C*`))))
		}
		covered = append(covered, everyOf(conditions...))
	}
	return someOf(covered...)
}

func everyOf(ids ...*rbacconfigv3.Principal) *rbacconfigv3.Principal {
	return &rbacconfigv3.Principal{Identifier: &rbacconfigv3.Principal_AndIds{AndIds: &rbacconfigv3.Principal_Set{Ids: ids}}}
}

func someOf(ids ...*rbacconfigv3.Principal) *rbacconfigv3.Principal {
	return &rbacconfigv3.Principal{Identifier: &rbacconfigv3.Principal_OrIds{OrIds: &rbacconfigv3.Principal_Set{Ids: ids}}}
}

func not(id *rbacconfigv3.Principal) *rbacconfigv3.Principal {
	return &rbacconfigv3.Principal{Identifier: &rbacconfigv3.Principal_NotId{NotId: id}}
}

func pathIs(path *matcherv3.StringMatcher) *rbacconfigv3.Principal {
	return &rbacconfigv3.Principal{Identifier: &rbacconfigv3.Principal_UrlPath{UrlPath: &matcherv3.PathMatcher{Rule: &matcherv3.PathMatcher_Path{Path: path}}}}
}

func inboundLimit(limit policy.InboundLimit) *ratelimitv3.LocalRateLimit {
	bucket := &typev3.TokenBucket{MaxTokens: uint32(limit.Requests), TokensPerFill: count(limit.Requests), FillInterval: durationpb.New(limit.Period())}
	config := &ratelimitv3.LocalRateLimit{
		StatPrefix:     InboundListener,
		TokenBucket:    bucket,
		FilterEnabled:  &corev3.RuntimeFractionalPercent{DefaultValue: share(nil)},
		FilterEnforced: &corev3.RuntimeFractionalPercent{DefaultValue: share(nil)},
		// UNAVAILABLE would have callers eject the instance.
		RateLimitedAsResourceExhausted: true,
	}
	if limit.EachCaller {
		const caller = "caller"
		config.AlwaysConsumeDefaultTokenBucket, config.MaxDynamicDescriptors = wrapperspb.Bool(false), count(maxLimitedCallers)
		config.RateLimits = []*routev3.RateLimit{{Actions: []*routev3.RateLimit_Action{{
			ActionSpecifier: &routev3.RateLimit_Action_Extension{Extension: extension(caller, &sslinputsv3.UriSanInput{})},
		}}}}
		// An entry with no value has a bucket for each.
		config.Descriptors = []*descriptorv3.LocalRateLimitDescriptor{{Entries: []*descriptorv3.RateLimitDescriptor_Entry{{Key: caller}}, TokenBucket: bucket}}
	}
	return config
}

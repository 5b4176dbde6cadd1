package snapshot

import (
	mutationv3 "github.com/envoyproxy/go-control-plane/envoy/config/common/mutation_rules/v3"
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	mutationfilterv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_mutation/v3"
	tometadatav3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/header_to_metadata/v3"
	hcmv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
	earlymutationv3 "github.com/envoyproxy/go-control-plane/envoy/extensions/http/early_header_mutation/header_mutation/v3"
	matcherv3 "github.com/envoyproxy/go-control-plane/envoy/type/matcher/v3"
)

// The conditions under which writeHeader acts.
const (
	always    = corev3.HeaderValueOption_OVERWRITE_IF_EXISTS_OR_ADD
	ifPresent = corev3.HeaderValueOption_OVERWRITE_IF_EXISTS
	ifAbsent  = corev3.HeaderValueOption_ADD_IF_ABSENT
)

// writeHeader takes one of Envoy's format strings, and does nothing if that comes out empty.
func writeHeader(name string, when corev3.HeaderValueOption_HeaderAppendAction, value string) *mutationv3.HeaderMutation {
	return &mutationv3.HeaderMutation{Action: &mutationv3.HeaderMutation_Append{
		Append: &corev3.HeaderValueOption{Header: &corev3.HeaderValue{Key: name, Value: value}, AppendAction: when},
	}}
}

func removeHeader(name string) *mutationv3.HeaderMutation {
	return &mutationv3.HeaderMutation{Action: &mutationv3.HeaderMutation_Remove{Remove: name}}
}

// requestHeader is the format string for a request header's value.
func requestHeader(name string) string { return "%REQ(" + name + ")%" }

// mutateEarly edits a request before Envoy adds its own headers, starts a span and chooses a route.
func mutateEarly(manager *hcmv3.HttpConnectionManager, name string, mutations ...*mutationv3.HeaderMutation) {
	manager.EarlyHeaderMutationExtensions = append(manager.EarlyHeaderMutationExtensions,
		extension(name, &earlymutationv3.HeaderMutation{Mutations: mutations}))
}

// mutationFilter edits a request that has its route.
func mutationFilter(name string, mutations ...*mutationv3.HeaderMutation) *hcmv3.HttpFilter {
	return httpFilter(name, &mutationfilterv3.HeaderMutation{Mutations: &mutationfilterv3.Mutations{RequestMutations: mutations}})
}

// captureRule stores the first group of a pattern, matched against a whole header, for captured to read.
// It stores nothing if the header does not match. Format strings cannot take part of a header themselves.
func captureRule(key, header, pattern string) *tometadatav3.Config_Rule {
	return &tometadatav3.Config_Rule{Header: header, OnHeaderPresent: &tometadatav3.Config_KeyValuePair{
		MetadataNamespace: ownNamespace,
		Key:               key,
		RegexValueRewrite: &matcherv3.RegexMatchAndSubstitute{
			Pattern:      &matcherv3.RegexMatcher{Regex: `^(?:` + pattern + `|\C*)$`},
			Substitution: `\1`,
		},
	}}
}

func captureFilter(name string, rules ...*tometadatav3.Config_Rule) *hcmv3.HttpFilter {
	return httpFilter(name, &tometadatav3.Config{RequestRules: rules})
}

// captured is the format string for what a captureRule stored.
func captured(key string) string { return "%DYNAMIC_METADATA(" + ownNamespace + ":" + key + ")%" }

func matching(pattern string) *matcherv3.StringMatcher {
	return &matcherv3.StringMatcher{MatchPattern: &matcherv3.StringMatcher_SafeRegex{SafeRegex: &matcherv3.RegexMatcher{Regex: pattern}}}
}

package policy_test

import (
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/config/strict"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

func TestRulesThatCouldNotWorkAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"allow: [a b]":                                      `allow.0: "a b" must be a name`,
		"allow: [{methods: [GET]}]":                         `allow.0: "" must be a name`,
		"allow: [{app: a, methods: []}]":                    "allow.0.methods: needs a method",
		"allow: [{app: a, path-prefix: a}]":                 "allow.0.path-prefix: must be a path",
		"allow: [{app: a, path-prefix: /a/../b}]":           "allow.0.path-prefix: must be a path",
		"allow: [{app: a, path-prefix: /a/*}]":              "allow.0.path-prefix: takes no *",
		"allow-dry-run: true":                               "allow-dry-run: needs an allow list",
		"rate-limit: {per: 1s}":                             "rate-limit.requests: must be from 1",
		"rate-limit: {requests: 1, per: 1ms}":               "rate-limit.per: must be from 50ms",
		"protocol: tcp, rate-limit: {requests: 1}":          "rate-limit: needs HTTP",
		"protocol: tcp, allow: [{app: a, methods: GET}]":    "allow.0: has methods or a path-prefix",
		"endpoints: [{address: 'a.test:80'}], allow: a":     "allow: needs inbound sidecars",
		"endpoints: [{address: 'a.test:80'}], mtls: strict": "mtls: needs inbound sidecars",
	} {
		var file policy.File
		if _, problems := strict.Decode("policy", []byte("services: {s: {"+text+"}}"), &file); problems != nil {
			t.Fatal(problems)
		}
		if problems := file.Validate(); len(problems) != 1 || !strings.HasPrefix(problems[0].String(), "services.s."+want) {
			t.Errorf("%s:\n got %v\nwant %s", text, problems, want)
		}
	}
}

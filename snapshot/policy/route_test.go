package policy

import (
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
)

func fileOf(t *testing.T, text string) (file File) {
	t.Helper()
	if err := yaml.Unmarshal([]byte(text), &file); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestUnsafeRoutesAndFiltersAreRefused(t *testing.T) {
	route := func(keys string) string { return "services: {a: {subsets: {s: {v: x}}, routes: [{" + keys + "}]}}" }
	gateway := func(keys string) string { return "gateways: {g: {" + keys + "}}" }
	for text, want := range map[string]string{
		route("service: A"):                                              "must be another service",
		route("service: b, to: s"):                                       "only one of",
		route("service: b, mirror: {service: B}"):                        "would arrive twice",
		route("mirror: {subset: s}"):                                     "needs subset-fallback: false",
		route("methods: [PUT], mirror: {subset: s}"):                     "needs to or split",
		route("methods: [POST], hedge-after: 1s"):                        "applies only to GET",
		route("path-prefix: /a, rewrite-prefix: /b/"):                    "must end with /",
		route("rewrite-prefix: /../"):                                    "must be a plain path",
		route("request-headers: {remove: [X-Rollcall-Hops]}"):            "belongs to the proxy",
		route("request-headers: {set: {a: '%PER_REQUEST_STATE(a)%'}}"):   "plain text",
		route(`response-headers: {set: {a: "b\r\nc: d"}}`):               "must be one line",
		"services: {a: {protocol: tcp, routes: [{delay: {for: 1s}}]}}":   "with protocol: tcp",
		gateway("jwt: {issuer: i, jwks-file: f}"):                        "needs an audience",
		gateway("cors: {origins: ['*'], credentials: true}"):             "any site",
		gateway("filters: [{name: a, type: a.B}, {name: a, type: a.B}]"): "another filter",
		gateway("filters: [{name: a, type: envoy.extensions.filters.http.rbac.v3.RBAC, config: {rules: {policies: {p: {principal: []}}}}}]"): "p.principal: is not a field",
	} {
		if got := fmt.Sprint(fileOf(t, text).Validate()); !strings.Contains(got, want) {
			t.Errorf("%s\ngot %s, want %q", text, got, want)
		}
	}
}

func TestRoutesToOtherServicesAreFollowedAcrossFiles(t *testing.T) {
	p, problems := Combine(
		fileOf(t, "services: {a: {routes: [{service: B, timeouts: {request: 1s}}]}, x: {routes: [{service: y}]}, y: {routes: [{service: x}]}}"),
		fileOf(t, "services: {b: {routes: [{service: c}]}, c: {retries: {count: 7}, subsets: {s: {v: x}}, routes: [{to: s}]}}"),
	)
	if problems != nil {
		t.Fatal(problems)
	}
	rule := p.Service("a").Rules()[0]
	if got := fmt.Sprint(rule.Destination, rule.Subsets, *rule.Settings.Retries.Count, *rule.Settings.Timeouts.Request); got != "cmap[s:1] 7 1s" {
		t.Errorf("the rule is %s", got)
	}
	if !p.Service("c").HasTimeouts() || p.Service("b").HasTimeouts() {
		t.Error("only the service that gets the requests has their timeouts")
	}
	if got := p.Service("x").Rules()[0].Destination; got != "" {
		t.Errorf("a circle ends at %q, want its start", got)
	}
}

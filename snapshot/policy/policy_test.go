package policy_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

func parse(t *testing.T, text string) policy.File {
	t.Helper()
	var file policy.File
	decoder := yaml.NewDecoder(strings.NewReader(text))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); err != nil {
		t.Fatal(err)
	}
	return file
}

func TestValidateNamesTheField(t *testing.T) {
	const subset = "subsets: {x: {v: '1'}}"
	for text, want := range map[string]string{
		"services: {a b: {}}":                                                                `services.a b: "a b" must be a name`,
		"services: {A: {}, a: {}}":                                                           `services.a: differs from "A" only in letter case`,
		"defaults: {balancing: hash}":                                                        "defaults.balancing: hash needs a header or cookie",
		"defaults: {hash: {header: a}}":                                                      "defaults.hash: needs balancing: hash",
		"defaults: {sticky: {header: a, cookie: b}}":                                         "defaults.sticky: takes a header or a cookie, not both",
		"defaults: {balancing: random, slow-start: 1s}":                                      "defaults.slow-start: works only with",
		"defaults: {timeouts: {connect: 0s}}":                                                "defaults.timeouts.connect: must be from 1ms",
		"defaults: {timeouts: {request: 5us}}":                                               "defaults.timeouts.request: must be from 1ms",
		"defaults: {retries: {statuses: [503, 200]}}":                                        "defaults.retries.statuses.1: must be from 400 to 599",
		"defaults: {health-check: {path: health}}":                                           "defaults.health-check.path: must be a path",
		"defaults: {tls: {cert-file: a}}":                                                    "defaults.tls: needs cert-file and key-file together",
		"services: {a: {subsets: {x: {}}}}":                                                  "services.a.subsets.x: needs the metadata",
		"services: {a: {routes: [{to: x}]}}":                                                 `services.a.routes.0.to: "x" is not among`,
		"services: {a: {routes: [{}]}}":                                                      "services.a.routes.0: needs to, split or service",
		"services: {a: {" + subset + ", routes: [{split: {x: 0}}]}}":                         "services.a.routes.0.split: needs a weight above 0",
		"services: {a: {" + subset + ", routes: [{to: x}, {to: x}]}}":                        "services.a.routes.0: matches every request",
		"services: {a: {" + subset + ", routes: [{to: x, headers: {Host: a}}]}}":             "services.a.routes.0.headers.Host: cannot be Host",
		"services: {a: {endpoints: [{address: a.test}]}}":                                    `services.a.endpoints.0.address: "a.test" is not host:port`,
		"services: {a: {endpoints: [{address: '169.254.1.1:80'}]}}":                          "services.a.endpoints.0.address: 169.254.1.1 is a link-local",
		"gateways: {g: {expose: [{service: a, hosts: ['a.test:80']}]}}":                      "gateways.g.expose.0.hosts.0:",
		"gateways: {g: {expose: [{service: a}, {service: b, prefix: /a}]}}":                  "gateways.g.expose.1: */a/ already leads to a",
		"services: {a: {local-port: 65536}}":                                                 "services.a.local-port: must be from 1 to 65535",
		"services: {a: {local-port: 7}, b: {local-port: 7}}":                                 "services.b.local-port: 7 already leads to a",
		"services: {a: {" + subset + ", protocol: tcp, routes: [{to: x, path-prefix: /a}]}}": "services.a.routes.0: takes only to, split or service",
		"gateways: {g: {tls: {cert-file: a}}}":                                               "gateways.g.tls: needs cert-file and key-file",
		"sidecars: {s: {tracing: {collector: otel, percent: .nan}}}":                         "sidecars.s.tracing.percent: must be from 0 to 100",
		"telemetry: {tracing: {collector: 'otel:4317'}}":                                     `telemetry.tracing.collector: "otel:4317" must be a name`,
		"gateways: {g: {expose: [{service: a, prefix: /a/../b}]}}":                           "gateways.g.expose.0.prefix: must be a plain path",
	} {
		if problems := parse(t, text).Validate(); len(problems) != 1 || !strings.HasPrefix(problems[0].String(), want) {
			t.Errorf("%s:\n got %v\nwant %s", text, problems, want)
		}
	}
}

func TestCombineGivesEachThingOneOwner(t *testing.T) {
	first := parse(t, "{defaults: {}, telemetry: {}, services: {orders: {local-port: 7}}, sidecars: {a: {}}, gateways: {edge: {}}}")
	second := parse(t, "{defaults: {}, services: {ORDERS: {}, billing: {local-port: 7}}, gateways: {edge: {}}}")
	combined, problems := policy.Combine(first, second)
	const taken = ": is already set in another file"
	if want := "[defaults" + taken + " services.ORDERS" + taken + " services.billing.local-port: 7 already leads to orders gateways.edge" + taken + "]"; combined != nil || fmt.Sprint(problems) != want {
		t.Errorf("got %v, want %s", problems, want)
	}
}

func TestAServiceOverridesTheDefaultsKeyByKey(t *testing.T) {
	combined, problems := policy.Combine(
		parse(t, "defaults: {timeouts: {request: 5s, connect: 2s}, slow-start: 1m, sticky: {cookie: a}, health-check: {interval: 1s}}"),
		parse(t, `
services:
  Stream: {timeouts: {request: 0s}, balancing: random, sticky: {}, health-check: {enabled: false}}
  checked: {health-check: {path: /up}}`))
	if problems != nil {
		t.Fatal(problems)
	}
	stream, checked, other := combined.Service("stream"), combined.Service("checked"), combined.Service("other")
	if *stream.Timeouts.Request != 0 || *stream.Timeouts.Connect != 2*time.Second || *stream.Timeouts.Idle != time.Hour {
		t.Errorf("timeouts are %v, %v and %v", stream.Timeouts.Request, stream.Timeouts.Connect, stream.Timeouts.Idle)
	}
	if stream.SlowStart != nil || stream.Sticky != nil || stream.HealthCheck != nil {
		t.Errorf("not switched off: %+v", stream.Settings)
	}
	if check := checked.HealthCheck; check.Path != "/up" || *check.Interval != time.Second || *check.Timeout != 2*time.Second {
		t.Errorf("health check is %+v", check)
	}
	if *other.Timeouts.Request != 5*time.Second || other.Sticky.Cookie != "a" || other.HealthCheck.Path != "" {
		t.Errorf("defaults are %+v", other.Settings)
	}
}

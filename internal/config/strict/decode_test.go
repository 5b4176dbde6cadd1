package strict

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"
)

type Common struct {
	Timeout *time.Duration `yaml:"connect-timeout"`
}

type service struct {
	Common   `yaml:",inline"`
	Balancer string   `yaml:"balancer" enum:"round-robin,random"`
	Retries  uint8    `yaml:"retries"`
	Sticky   bool     `yaml:"sticky"`
	Hosts    []string `yaml:"hosts"`
}

type sample struct {
	Services map[string]service `yaml:"services"`
}

const clean = "services:\n  orders:\n    connect-timeout: 2s\n    balancer: random\n    retries: 3\n    sticky: true\n    hosts: [a]\n"

func TestFilesAsPeopleSaveThemReadAlike(t *testing.T) {
	want := sample{map[string]service{"orders": {Common{new(2 * time.Second)}, "random", 3, true, []string{"a"}}}}
	for name, text := range map[string]string{
		"clean":           clean,
		"CRLF":            strings.ReplaceAll(clean, "\n", "\r\n"),
		"byte-order mark": "\ufeff" + clean,
		"UTF-16":          "\xff\xfe" + strings.Join(strings.Split(clean, ""), "\x00") + "\x00",
		"document marks":  "---\n" + clean + "---\n",
		"quoted":          strings.NewReplacer("3", `"3"`, "true", `'true'`).Replace(clean),
		"letter case":     strings.NewReplacer("balancer: random", "Balancer: RANDOM", "true", "Yes", "2s", "2 S").Replace(clean),
		"list of one":     strings.Replace(clean, "[a]", "a", 1),
		"merge":           clean + "    <<: {retries: 9}\n",
	} {
		var got sample
		if _, problems := Decode("f.yaml", []byte(text), &got); problems != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, problems)
		}
	}
}

func TestMistakesNameTheFileLineAndField(t *testing.T) {
	const head = "services:\n  orders:\n"
	for text, want := range map[string]string{
		head + "    conectTimeout: 2s":            `f.yaml:3: services.orders.conectTimeout: unknown key; did you mean "connect-timeout"?`,
		head + "    zzz: 1":                       "f.yaml:3: services.orders.zzz: unknown key; the keys here are connect-timeout, balancer, retries, sticky, hosts",
		head + "    connect-timeout: 2000":        "f.yaml:3: services.orders.connect-timeout: must be a length of time with a unit, such as 250ms, 30s or 15m",
		head + "    balancer: round_robin":        `f.yaml:3: services.orders.balancer: must be one of round-robin, random; did you mean "round-robin"?`,
		head + "    retries: 256":                 "f.yaml:3: services.orders.retries: must be a whole number from 0 to 255",
		head + "    retries: 1\n    Retries: 2":   "f.yaml:4: services.orders.Retries: is already set on line 3",
		head + "    hosts: [a, [b]]":              "f.yaml:3: services.orders.hosts.1: must be a single value",
		head:                                      "f.yaml:2: services.orders: has no value; give it one ({} or [] for none) or remove it",
		head + "\tsticky: true":                   "f.yaml:3: not valid YAML: found character that cannot start any token; indent with spaces, not tabs, and quote a value that starts with @, % or `",
		head + "    - a":                          `f.yaml:3: services.orders: must be a set of "key: value" lines; the keys here are connect-timeout, balancer, retries, sticky, hosts`,
		"services: {}\n---\nservices: {}":         "f.yaml:3: a second YAML document starts here; put everything in one",
		"services:\n  orders: &o\n    <<: [*o]\n": `f.yaml:3: services.orders: "<<" must name a set of keys, and one that does not contain itself`,
	} {
		if _, problems := Decode("f.yaml", []byte(text), &sample{}); len(problems) != 1 || problems[0].Error() != want {
			t.Errorf("%q:\n got %v\nwant %s", text, problems, want)
		}
	}
}

func TestAliasesCannotExpandWithoutBound(t *testing.T) {
	text := "services:\n  s0: &s0 {retries: 1}\n"
	for i := 1; i < 15; i++ {
		text += fmt.Sprintf("  s%d: &s%d {<<: [%s]}\n", i, i, strings.Repeat(fmt.Sprintf("*s%d,", i-1), 9))
	}
	_, problems := Decode("f.yaml", []byte(text), &sample{})
	if len(problems) != 1 || !strings.Contains(problems[0].Message, "aliases expand") {
		t.Errorf("problems = %v", problems)
	}
}

func TestALaterCheckPointsAtTheNearestField(t *testing.T) {
	document, _ := Decode("f.yaml", []byte(clean), &sample{})
	for want, path := range map[int][]string{5: {"services", "orders", "retries"}, 2: {"services", "orders", "absent"}} {
		if got := document.Problem("wrong", path...).Line; got != want {
			t.Errorf("%v is on line %d, want %d", path, got, want)
		}
	}
}

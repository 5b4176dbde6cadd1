//go:build interop

// Package differential sends the same requests to Rollcall and to a real Spring Cloud Eureka server. Any difference
// in the replies fails, unless docs/eureka.md lists it as deliberate.
package differential

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

const (
	seeds        = 4
	stepsPerSeed = 120

	asJSON = "application/json"
	asXML  = "application/xml"
)

// request is sent to both servers. line is a method and a path below the server's root.
type request struct {
	line, body string
	header     map[string]string
}

func get(path, accept string) request {
	return request{line: "GET /eureka/" + path, header: map[string]string{"Accept": accept}}
}

func put(path string) request    { return request{line: "PUT /eureka/apps/" + path} }
func remove(path string) request { return request{line: "DELETE /eureka/apps/" + path} }

func post(app, contentType, body string) request {
	return request{line: "POST /eureka/apps/" + app, body: body}.with("Content-Type", contentType)
}

func (r request) with(name, value string) request {
	header := map[string]string{}
	maps.Copy(header, r.header)
	header[name] = value
	r.header = header
	return r
}

// pair is the two servers, and the deliberate differences seen so far.
type pair struct {
	eurekaURL, rollcallURL string
	client                 *http.Client
	seen                   map[string]bool
}

func (p *pair) send(t *testing.T, r request) (eureka, rollcall facts) {
	t.Helper()
	method, path, _ := strings.Cut(r.line, " ")
	header := http.Header{}
	for name, value := range r.header {
		if value != "" {
			header.Set(name, value)
		}
	}
	ask := func(server string) facts {
		return factsOf(t, harness.Request{Method: method, URL: server + path, Header: header, Body: r.body, Client: p.client}.Send())
	}
	return ask(p.eurekaURL), ask(p.rollcallURL)
}

// agree fails unless the replies are the same, but for the differences in form that are deliberate.
func (p *pair) agree(t *testing.T, r request) {
	t.Helper()
	eureka, rollcall := p.send(t, r)
	all := maps.Clone(eureka)
	maps.Copy(all, rollcall)
	var faults []string
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if eureka[name] == rollcall[name] {
			continue
		}
		d := discrepancy{r, name, eureka[name], rollcall[name]}
		if i := slices.IndexFunc(differencesInForm, func(known differenceInForm) bool { return known.covers(d) }); i >= 0 {
			p.seen[differencesInForm[i].name] = true
		} else {
			faults = append(faults, fmt.Sprintf("%s: Eureka %.300q, Rollcall %.300q", name, d.eureka, d.rollcall))
		}
	}
	if len(faults) > 0 {
		t.Errorf("%s %v %s\n%s", r.line, r.header, r.body, strings.Join(faults[:min(len(faults), 6)], "\n"))
	}
}

// Without its caches and its evictions, Eureka's replies depend on the requests alone.
var uncached = []string{
	"eureka.server.use-read-only-response-cache=false",
	"eureka.server.response-cache-auto-expiration-in-seconds=0",
	"eureka.server.eviction-interval-timer-in-ms=3600000",
	"eureka.server.retention-time-in-m-s-in-delta-queue=3600000",
}

func TestRollcallAnswersAsEurekaDoes(t *testing.T) {
	java := programs.StartEurekaServer(t, uncached...)
	client := harness.NewClient(nil)
	client.Transport.(*http.Transport).DisableCompression = true
	p := &pair{"http://" + java.Addr, harness.StartServer(t, "--warm-up", "0").URL, client, map[string]bool{}}

	t.Run("empty", func(t *testing.T) {
		for _, r := range readsOfNothing() {
			p.agree(t, r)
		}
	})
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			g := newGenerator(seed)
			for step := 0; step < stepsPerSeed && !t.Failed(); step++ {
				for _, r := range g.step() {
					p.agree(t, r)
				}
			}
			for _, r := range g.cancelAll() {
				p.agree(t, r)
			}
		})
	}
	t.Run("edges", func(t *testing.T) {
		for _, r := range edges() {
			p.agree(t, r)
		}
	})
	// These come last, because they leave the two registries different.
	for _, d := range differencesInEffect() {
		t.Run(d.name, func(t *testing.T) {
			var eureka, rollcall facts
			for _, r := range d.steps {
				eureka, rollcall = p.send(t, r)
			}
			if eureka[d.fact] != d.eureka || rollcall[d.fact] != d.rollcall {
				t.Errorf("%s: Eureka %q, Rollcall %q; want %q and %q", d.fact, eureka[d.fact], rollcall[d.fact], d.eureka, d.rollcall)
			}
			p.seen[d.name] = true
		})
	}

	if diff := cmp.Diff(documented(t, "eureka.md"), slices.Sorted(maps.Keys(p.seen))); diff != "" {
		t.Errorf("the differences in docs/eureka.md are not the ones seen (-documented +seen):\n%s", diff)
	}
}

// documented returns the bold names in the table of differences.
func documented(t *testing.T, page string) []string {
	_, section, _ := strings.Cut(harness.ReadFile(t, harness.Root(t, "docs", page)), "\n## Differences from Eureka\n")
	section, _, _ = strings.Cut(section, "\n#")
	var names []string
	for _, row := range regexp.MustCompile(`(?m)^\| \*\*(.+?)\*\*`).FindAllStringSubmatch(section, -1) {
		names = append(names, row[1])
	}
	slices.Sort(names)
	return names
}

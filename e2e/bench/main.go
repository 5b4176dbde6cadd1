//go:build interop && linux

// Bench drives the built binary from outside, side by side with a real Eureka server and with small programs on
// go-control-plane and net/http, and prints a table. docs/performance.md describes the method.
package main

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// part is a section of the table, and can be run alone.
type part struct {
	name, title string
	run         func(*bench)
	// mostlyWaits lets the next part start while this one's background work goes on.
	mostlyWaits bool
}

var parts = []part{
	{name: "faults", title: "One of three instances goes bad: calls of 600 that fail or take over 400 ms", run: (*bench).faults},
	{name: "sidecar", title: "What a sidecar costs, when its application calls 20 services", run: (*bench).sidecar},
	{name: "push", title: "Pushes to 1,000 proxies of 20 services each", run: (*bench).push},
	{name: "wide", title: "Pushes to 300 proxies of all 500 services, over delta xDS", run: (*bench).wide},
	{name: "timings", title: "Time to stop calling, with default timings and real clients", run: (*bench).timings, mostlyWaits: true},
	{name: "eureka", title: "The Eureka API", run: (*bench).eurekaAPI},
	{name: "scale", title: "100,000 instances, 2,000 services, 2,000 proxies of 20 services each", run: (*bench).scale},
	{name: "cluster", title: "Three nodes: a write on one, until proxies on the others have it", run: (*bench).cluster},
	{name: "million", title: "1,000,000 instances, 10,000 services, 5,000 proxies of 20 services each", run: (*bench).million},
	{name: "failover", title: "Three nodes with 100,000 instances and 2,000 proxies, and one is killed", run: (*bench).failover},
	{name: "silence", title: "Half of 100,000 instances fall silent at once, with 2,000 proxies", run: (*bench).silence},
	{name: "mtls", title: "A call through two sidecars, with mutual TLS and an allow list", run: (*bench).mutualTLS},
	{name: "traffic", title: "Traffic reports: one sidecar, and 2,000 proxies with 20 active services each", run: (*bench).traffic},
	{name: "growth", title: "Everything else, against the same at a tenth of the size", run: (*bench).growth},
}

func main() {
	var names []string
	for _, p := range parts {
		names = append(names, p.name)
	}
	chosen := flag.String("run", strings.Join(names, ","), "the parts to run")
	publish := flag.Bool("publish", false, "write the results of a whole run into docs/performance.md and its chart")
	options := options{shrink: 1}
	flag.IntVar(&options.repeats, "repeats", 3, "how often to measure each figure")
	flag.BoolVar(&options.java, "java", true, "measure the Java Eureka server too")
	flag.StringVar(&options.profiles, "profiles", "", "a directory for Rollcall's CPU and heap profiles, which slow it a little")
	flag.Parse()

	session := &harness.Session{}
	wanted := strings.FieldsFunc(*chosen, func(r rune) bool { return r == ',' })
	for _, name := range wanted {
		if !slices.Contains(names, name) {
			session.Fatalf("there is no part %q: choose from %s", name, strings.Join(names, ", "))
		}
	}
	if *publish && (len(wanted) < len(parts) || !options.java || options.profiles != "") {
		session.Fatalf("-publish needs every part, with Java and without profiles")
	}
	// Collections happen between measurements, so that they delay no client.
	debug.SetGCPercent(-1)
	debug.SetMemoryLimit(2 << 30)

	var waiting []func() report.Section
	var sections []report.Section
	for _, p := range parts {
		if !slices.Contains(wanted, p.name) {
			continue
		}
		waiting = append(waiting, p.start(session, options))
		if !p.mostlyWaits || !slices.Contains(wanted, "eureka") {
			for _, finish := range waiting {
				sections = append(sections, finish())
			}
			waiting = nil
			if session.Close(); session.Failed() {
				os.Exit(1)
			}
		}
	}
	if *publish {
		publishResults(session, sections)
	}
}

// start runs the part. finish waits for its background work, then prints and returns its results.
func (p part) start(t harness.T, options options) (finish func() report.Section) {
	t.Logf("%s running %s", time.Now().Format(time.TimeOnly), p.name)
	b := &bench{T: t, options: options}
	p.run(b)
	return func() report.Section {
		section := report.Section{Title: p.title, Lines: b.finish()}
		fmt.Println(section.Markdown())
		return section
	}
}

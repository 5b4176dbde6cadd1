//go:build interop && linux

package main

import (
	"os"
	"strings"

	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// These enclose the tables in the page.
const (
	resultsStart = "<!-- results: written by the benchmark -->\n"
	resultsEnd   = "<!-- end of results -->\n"
)

func publishResults(t harness.T, sections []report.Section) {
	tables := ""
	for _, section := range sections {
		tables += "\n" + section.Markdown()
	}
	page := harness.Root(t, "docs", "performance.md")
	before, rest, _ := strings.Cut(harness.ReadFile(t, page), resultsStart)
	_, after, found := strings.Cut(rest, resultsEnd)
	if !found {
		t.Fatalf("%s lacks the comments that enclose the results", page)
	}
	harness.Must(t, os.WriteFile(page, []byte(before+resultsStart+tables+"\n"+resultsEnd+after), 0o644))
	harness.Must(t, os.WriteFile(harness.Root(t, "docs", "performance.svg"), []byte(report.Chart(sections)), 0o644))
}

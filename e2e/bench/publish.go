//go:build interop && linux

package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"

	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// These enclose the tables in the page.
const (
	resultsStart = "<!-- results: written by the benchmark -->\n"
	resultsEnd   = "<!-- end of results -->\n"
)

func resultsPath(t harness.T, part string) string {
	return harness.Root(t, "bin", "bench", part+".json")
}

func save(t harness.T, part string, section report.Section) {
	text, err := json.Marshal(section)
	harness.Must(t, err)
	harness.Must(t, os.MkdirAll(filepath.Dir(resultsPath(t, part)), 0o755))
	harness.Must(t, os.WriteFile(resultsPath(t, part), text, 0o644))
}

func publishResults(t harness.T) {
	sections, tables := make([]report.Section, len(parts)), ""
	for i, p := range parts {
		harness.Must(t, json.Unmarshal([]byte(harness.ReadFile(t, resultsPath(t, p.name))), &sections[i]))
		tables += "\n" + sections[i].Markdown()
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

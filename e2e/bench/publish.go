//go:build interop && linux

package main

import (
	"os"
	"strings"

	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const tableEnd = "<!-- end -->\n"

// withTable replaces what the page has between the comments for a part's table.
func withTable(t harness.T, page, part, table string) string {
	start := "<!-- written by the benchmark: " + part + " -->\n"
	before, rest, _ := strings.Cut(page, start)
	_, after, found := strings.Cut(rest, tableEnd)
	if !found {
		t.Fatalf("docs/performance.md has no place for the part %s", part)
	}
	return before + start + "\n" + table + "\n" + tableEnd + after
}

// publishResults takes a section for each part, in their order.
func publishResults(t harness.T, sections []report.Section) {
	path := harness.Root(t, "docs", "performance.md")
	page := harness.ReadFile(t, path)
	for i, section := range sections {
		page = withTable(t, page, parts[i].name, section.Markdown())
	}
	harness.Must(t, os.WriteFile(path, []byte(page), 0o644))
	harness.Must(t, os.WriteFile(harness.Root(t, "docs", "performance.svg"), []byte(report.Chart(sections)), 0o644))
}

//go:build interop && linux

package main

import (
	"encoding/xml"
	"math"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/bench/report"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// TestEveryPartRuns uses a fiftieth of each size and no JVM. It judges no figure, but the parts check every reply.
func TestEveryPartRuns(t *testing.T) {
	for _, p := range parts {
		t.Run(p.name, func(t *testing.T) {
			t.Parallel()
			b := &bench{T: t, options: options{repeats: 1, shrink: 50}}
			p.run(b)
			section := report.Section{Title: p.title, Lines: b.finish()}
			if len(section.Lines) == 0 {
				t.Fatal("it measured nothing")
			}
			for _, line := range section.Lines {
				if figure := line.Ours.Median(); !(figure > 0 || line.Unit == report.Calls && figure == 0) || math.IsInf(figure, 0) {
					t.Errorf("%s is %v", line.Work, figure)
				}
				if !strings.Contains(section.Markdown(), line.Work) {
					t.Errorf("the table lacks %s", line.Work)
				}
			}
			withTable(t, harness.ReadFile(t, harness.Root(t, "docs", "performance.md")), p.name, section.Markdown())
			if err := xml.Unmarshal([]byte(report.Chart([]report.Section{section})), new(any)); err != nil {
				t.Errorf("the chart is not XML: %v", err)
			}
		})
	}
}

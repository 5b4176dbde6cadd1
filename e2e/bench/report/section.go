package report

import (
	"fmt"
	"slices"
	"strings"
)

// Section is the lines of one part of the benchmark.
type Section struct {
	Title string
	Lines []Line
}

// Markdown returns the section as a table under a heading.
func (s Section) Markdown() string {
	rows := [][]string{{"Work", "Rollcall", "Against", "Ratio", "Target", ""}}
	for _, line := range s.Lines {
		rows = append(rows, line.cells())
	}
	if !slices.ContainsFunc(s.Lines, func(l Line) bool { return l.Unit != Calls }) {
		rows = s.sideBySide()
	}
	var text strings.Builder
	fmt.Fprintf(&text, "### %s\n\n", s.Title)
	for i, row := range rows {
		fmt.Fprintf(&text, "| %s |\n", strings.Join(row, " | "))
		if i == 0 {
			fmt.Fprintf(&text, "|%s\n", strings.Repeat("---|", len(row)))
		}
	}
	return text.String()
}

// sideBySide gives each peer a column. The first line of a work has its target.
func (s Section) sideBySide() [][]string {
	var peers []string
	for _, line := range s.Lines {
		peers = append(peers, line.Peer)
	}
	peers = slices.Compact(slices.Sorted(slices.Values(peers)))
	rows := [][]string{slices.Concat([]string{"Fault", "Rollcall"}, peers, []string{"Against the best", "Target", ""})}
	for i, line := range s.Lines {
		if i == 0 || line.Work != s.Lines[i-1].Work {
			rows = append(rows, slices.Concat([]string{line.Work, digits(line.Ours.Median())}, make([]string, len(peers)), line.cells()[3:]))
		}
		rows[len(rows)-1][2+slices.Index(peers, line.Peer)] = digits(line.Theirs.Median())
	}
	return rows
}

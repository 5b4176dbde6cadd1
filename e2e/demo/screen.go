package main

import (
	"fmt"
	"os"
	"strings"

	"golang.org/x/term"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// ANSI styles.
const (
	bold  = "1"
	dim   = "2"
	red   = "31"
	green = "32"
	cyan  = "36"
)

// barWidth is the length of a bar that stands for every request in its row.
const barWidth = 24

// screen lays the story out, in colour on a terminal.
type screen struct{ colour bool }

func newScreen() screen {
	return screen{colour: term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == ""}
}

func (s screen) paint(style, format string, args ...any) string {
	text := fmt.Sprintf(format, args...)
	if !s.colour {
		return text
	}
	return "\x1b[" + style + "m" + text + "\x1b[0m"
}

func (s screen) heading(text string) { fmt.Printf("\n%s\n", s.paint(bold, "%s", text)) }

func (s screen) item(label, format string, args ...any) {
	fmt.Printf("   %s %s\n", s.paint(cyan, "%-9s", label), strings.TrimSpace(fmt.Sprintf(format, args...)))
}

func (s screen) columns(backends []string) {
	line := "   "
	for _, backend := range backends {
		line += s.paint(cyan, "%-19s", backend)
	}
	fmt.Println(line + s.paint(cyan, "failed  endpoints"))
}

// row shows who answered some calls, and how many endpoints Envoy has.
func (s screen) row(backends []string, calls harness.Calls, endpoints int) {
	line, answered := "   ", calls.ByBackend()
	for _, backend := range backends {
		if n := answered[backend]; n > 0 {
			line += fmt.Sprintf("%3d %s", n, s.paint(green, "%-15s", strings.Repeat("■", min(14, n*barWidth/len(calls)))))
		} else {
			line += s.paint(dim, "%3d %-15s", 0, "")
		}
	}
	failed, style := len(calls.Failed()), green
	if failed > 0 {
		style = red
	}
	fmt.Printf("%s%s  %9d\n", line, s.paint(style, "%6d", failed), endpoints)
}

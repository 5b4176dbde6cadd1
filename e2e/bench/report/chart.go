package report

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart's layout, in pixels. Bars are on a logarithmic scale and start where Rollcall equals its peer.
const (
	chartWidth = 960
	labelEnd   = 470
	parity     = 520
	perDecade  = 72
	rowHeight  = 20
	plotTop    = 64
	decades    = 5
)

func position(advantage float64) float64 { return parity + perDecade*math.Log10(advantage) }

// Chart draws, as SVG, Rollcall's advantage on each line that aims to beat a peer.
func Chart(sections []Section) string {
	var rows strings.Builder
	y := plotTop
	for _, section := range sections {
		heading := fmt.Sprintf(`<text x="12" y="%d" font-weight="bold">%s</text>`+"\n", y+16, html.EscapeString(section.Title))
		for _, line := range section.Lines {
			if !line.compared() || line.Times < 1 {
				continue
			}
			if heading != "" {
				rows.WriteString(heading)
				heading, y = "", y+rowHeight+4
			}
			rows.WriteString(bar(line, y))
			y += rowHeight
		}
	}
	var svg strings.Builder
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d" font-family="sans-serif" font-size="12" fill="#1f2328">
<title>How many times better Rollcall does than each peer</title>
<rect width="100%%" height="100%%" fill="#fff"/>
<text x="12" y="22" font-size="15" font-weight="bold">How many times better Rollcall does than each peer</text>
<text x="12" y="40" fill="#59636e">Logarithmic scale. A black mark is the target: blue bars meet it and orange bars miss it.</text>
`, chartWidth, y+12)
	for decade := range decades + 1 {
		times := math.Pow10(decade)
		fmt.Fprintf(&svg, `<path d="M%.0[1]f %[2]dV%[3]d" stroke="#d1d9e0"/><text x="%.0[1]f" y="%[4]d" text-anchor="middle" fill="#59636e">%[5]s×</text>`+"\n",
			position(times), plotTop, y, plotTop-6, digits(times))
	}
	return svg.String() + rows.String() + "</svg>\n"
}

func bar(line Line, y int) string {
	end, target := position(line.Advantage()), position(line.Times)
	colour := map[bool]string{true: "#0969da", false: "#e16f24"}[line.Met()]
	label := digits(line.Advantage()) + "×"
	if !line.Met() && line.Advantage() >= line.Times {
		label += ", but not under " + line.Unit.format(Series{line.Under})
	}
	return fmt.Sprintf(`<text x="%d" y="%d" text-anchor="end">%s</text>`, labelEnd, y+13, html.EscapeString(line.Work+", against "+line.Peer)) +
		fmt.Sprintf(`<rect x="%.1f" y="%d" width="%.1f" height="12" fill="%s"/>`, min(end, parity), y+3, math.Abs(end-parity), colour) +
		fmt.Sprintf(`<path d="M%.1f %dv18" stroke="#1f2328" stroke-width="2"/>`, target, y) +
		fmt.Sprintf(`<text x="%.1f" y="%d">%s</text>`+"\n", max(end, target)+6, y+13, label)
}

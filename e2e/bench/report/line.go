// Package report turns the benchmark's measurements into a table and a chart.
package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Series is one figure from each repeat.
type Series []float64

// Quantile is the least value that the share q of the series does not exceed.
func (s Series) Quantile(q float64) float64 {
	return slices.Sorted(slices.Values(s))[max(int(math.Ceil(q*float64(len(s))))-1, 0)]
}

// Median is what the table shows and what targets are judged by.
func (s Series) Median() float64 { return s.Quantile(0.5) }

// Unit says what a series counts.
type Unit string

// More is better for PerSecond alone.
const (
	Seconds   Unit = "s"
	PerSecond Unit = "/s"
	MiB       Unit = "MiB"
	Percent   Unit = "%"
	// Calls counts bad ones, of which there may be none.
	Calls Unit = "calls"
)

// Line is one row of the table.
type Line struct {
	Work string
	Unit Unit
	Ours Series
	// Theirs is the figure of Peer, if there is one.
	Peer   string
	Theirs Series
	// Times is the advantage aimed for. One below 1 allows Rollcall to be worse.
	Times float64
	// Under is a limit on Rollcall's own figure.
	Under float64
}

// Advantage is how many times better Rollcall did than the peer.
func (l Line) Advantage() float64 {
	if l.Unit == PerSecond {
		return l.Ours.Median() / l.Theirs.Median()
	}
	if l.Unit == Calls {
		return l.Theirs.Median() / max(l.Ours.Median(), 1) // which understates the advantage of none
	}
	return l.Theirs.Median() / l.Ours.Median()
}

func (l Line) compared() bool {
	return len(l.Theirs) > 0 && l.Unit != Percent && (l.Unit != Calls || l.Theirs.Median() > 0)
}

// Met reports whether every target that could be judged was reached.
func (l Line) Met() bool {
	return (l.Under == 0 || l.Ours.Median() < l.Under) && (!l.compared() || l.Advantage() >= l.Times || l.Ours.Median() == 0)
}

func (l Line) cells() []string {
	var theirs, ratio, verdict string
	var targets []string
	if len(l.Theirs) > 0 {
		theirs = l.Peer + ": " + l.Unit.format(l.Theirs)
	}
	if l.compared() {
		ratio = describe(l.Advantage())
		if l.Times >= 1 {
			targets = append(targets, describe(l.Times))
		} else if l.Times > 0 {
			targets = append(targets, "within "+digits(1/l.Times)+"×")
		}
	}
	if l.Under > 0 {
		targets = append(targets, "under "+l.Unit.format(Series{l.Under}))
	}
	if len(targets) > 0 {
		verdict = map[bool]string{true: "met", false: "**missed**"}[l.Met()]
	}
	return []string{l.Work, l.Unit.format(l.Ours), theirs, ratio, strings.Join(targets, ", "), verdict}
}

func describe(advantage float64) string {
	if advantage < 1 {
		return digits(1/advantage) + "× worse"
	}
	return digits(advantage) + "× better"
}

// format gives the median and, in brackets, the least and the greatest.
func (u Unit) format(s Series) string {
	scale, suffix := 1.0, " "+string(u)
	switch median := math.Abs(s.Median()); {
	case u == PerSecond || u == Percent:
		suffix = string(u)
	case u == MiB && median >= 1024:
		scale, suffix = 1.0/1024, " GiB"
	case u == Seconds && median < 1e-3:
		scale, suffix = 1e6, " µs"
	case u == Seconds && median < 1:
		scale, suffix = 1e3, " ms"
	}
	text := digits(s.Median()*scale) + suffix
	if len(s) > 1 {
		text += fmt.Sprintf(" (%s–%s)", digits(slices.Min(s)*scale), digits(slices.Max(s)*scale))
	}
	return text
}

// digits rounds to three significant digits.
func digits(value float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	if rounded >= 1000 {
		return Count(int(rounded))
	}
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// Count separates thousands.
func Count(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", Count(n/1000), n%1000)
}

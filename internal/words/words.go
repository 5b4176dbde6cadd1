// Package words writes counts, lists and durations for people.
package words

import (
	"fmt"
	"strings"
	"time"
)

// Plural counts a noun: 1 proxy, 2 proxies.
func Plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	if stem, found := strings.CutSuffix(noun, "y"); found {
		noun = stem + "ie"
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// Share counts a part of a whole: 1 of 2 proxies.
func Share(part, whole int, noun string) string {
	return fmt.Sprintf("%d of %s", part, Plural(whole, noun))
}

// Examples joins the first few of a list.
func Examples(items []string) string {
	const shown = 3
	if len(items) <= shown {
		return strings.Join(items, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(items[:shown], ", "), len(items)-shown)
}

// Span writes a duration in its two largest units: 42s, 5m10s, 3h20m, 2d4h.
func Span(d time.Duration) string {
	seconds := int(max(d, 0).Round(time.Second).Seconds())
	switch {
	case seconds < 120:
		return fmt.Sprintf("%ds", seconds)
	case seconds < 3600:
		return fmt.Sprintf("%dm%ds", seconds/60, seconds%60)
	case seconds < 48*3600:
		return fmt.Sprintf("%dh%dm", seconds/3600, seconds%3600/60)
	}
	return fmt.Sprintf("%dd%dh", seconds/86400, seconds%86400/3600)
}

// Seconds is a duration as JSON has it. Ages are sent in place of times where two clocks might disagree.
type Seconds float64

// SecondsOf keeps a duration to the millisecond.
func SecondsOf(d time.Duration) Seconds { return Seconds(d.Milliseconds()) / 1000 }

// Duration converts back.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

func (s Seconds) String() string { return Span(s.Duration()) }

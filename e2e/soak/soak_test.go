//go:build soak

// Package soak_test keeps the built binary under churn and reconnects, and checks that it does not grow.
//
// It replaces 20 instances a second under names that never repeat, while proxies come and go. It fails if goroutines,
// live heap or the store grow by over 5%, or a small fixed allowance, between two windows of two minutes: one after 12
// minutes of settling, and one at the end. SOAK_DURATION sets its length: 30m by default, and 18m at least.
package soak_test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const (
	// settling outlasts all that builds up until it ages out. The longest is an emptied service, kept for 10 minutes.
	settling     = 12 * time.Minute
	samplePeriod = 10 * time.Second
	// window is how many samples are compared, just after settling and at the end.
	window = 12
)

// gauge is something that must stay flat: its median, which leaves out work in flight and links just cut,
// may rise by a twentieth or by its slack.
type gauge struct {
	name    string
	slack   int
	read    func() int
	samples []int
}

func TestSoak(t *testing.T) {
	length, err := time.ParseDuration(cmp.Or(os.Getenv("SOAK_DURATION"), "30m"))
	if shortest := settling + 3*window*samplePeriod; err != nil || length < shortest {
		t.Fatalf("SOAK_DURATION must be a duration of at least %v", shortest)
	}
	server := harness.StartServer(t, "--pprof", "--log-level=warn")
	gauges := []*gauge{
		{name: "goroutines", slack: 5, read: func() int { return profiled(t, server, "goroutine?debug=1", `total (\d+)`) }},
		{name: "live heap KiB", slack: 512, read: func() int { return liveHeap(t, server) >> 10 }},
		{name: "store KiB", slack: 256, read: func() int { return diskUsage(t, filepath.Join(server.DataDir, "registry.db")) >> 10 }},
	}
	finish := startWork(t, server)
	for started := time.Now(); time.Since(started) < length && !t.Failed(); time.Sleep(samplePeriod) {
		line := []any{time.Since(started).Round(time.Second)}
		for _, g := range gauges {
			value := g.read()
			if line = append(line, g.name, value); time.Since(started) >= settling {
				g.samples = append(g.samples, value)
			}
		}
		t.Log(line...)
	}
	if finish(); t.Failed() {
		return
	}
	for _, g := range gauges {
		first, last := median(g.samples[:window]), median(g.samples[len(g.samples)-window:])
		if t.Logf("%s: %d once settled, %d at the end", g.name, first, last); last > first+max(first/20, g.slack) {
			t.Errorf("%s grew", g.name)
		}
	}
}

func median(samples []int) int { return slices.Sorted(slices.Values(samples))[len(samples)/2] }

// liveHeap collects twice, because pooled buffers outlive one collection.
func liveHeap(t *testing.T, server *harness.Server) (bytes int) {
	for range 2 {
		bytes = profiled(t, server, "heap?debug=1&gc=1", `# HeapAlloc = (\d+)`)
	}
	return bytes
}

func profiled(t *testing.T, server *harness.Server, profile, pattern string) int {
	reply := server.Get("/debug/pprof/" + profile)
	harness.Must(t, reply.OK())
	match := regexp.MustCompile(pattern).FindStringSubmatch(reply.Body)
	if match == nil {
		t.Fatalf("no %q in the profile %s", pattern, profile)
	}
	value, err := strconv.Atoi(match[1])
	harness.Must(t, err)
	return value
}

// diskUsage counts written blocks, since the file's length grows only by doubling.
func diskUsage(t *testing.T, path string) int {
	var stat syscall.Stat_t
	harness.Must(t, syscall.Stat(path, &stat))
	return int(stat.Blocks) * 512
}

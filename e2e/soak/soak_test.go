//go:build soak

// Package soak_test keeps the built binary under churn and reconnects, and checks that it does not grow.
//
// It replaces 20 instances a second under ever new names, while proxies come and go. Meanwhile sidecars call
// each other, report their traffic and renew their certificates, and one service rolls out a version after another.
//
// It fails if a call fails, or if goroutines, memory or stored bytes grow by over 5%, or a small fixed allowance,
// between two windows of two minutes: one after 12 minutes of settling, and one at the end. SOAK_DURATION sets its
// length: 30m by default, and 18m at least.
package soak_test

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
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
	server := harness.NewServer(t, "--pprof", "--log-level=warn", "--certificate-lifetime", certificateLifetime.String()).WriteConfig(config).Start()
	gauges := []*gauge{
		{name: "goroutines", slack: 5, read: func() int { return profiled(t, server, "goroutine?debug=1", `total (\d+)`) }},
		{name: "live heap KiB", slack: 512, read: func() int { return liveHeap(t, server) >> 10 }},
		{name: "store KiB", slack: 256, read: func() int { return diskUsage(t, filepath.Join(server.DataDir, "registry.db")) >> 10 }},
		{name: "other files KiB", slack: 16, read: func() int { return diskUsage(t, filepath.Join(server.DataDir, "*.json")) >> 10 }},
	}
	w := newWork(t, server)
	w.noteStalls()
	for _, s := range w.startMesh() {
		gauges = append(gauges,
			&gauge{name: s.app + " sidecar KiB", slack: 4096, read: func() int { return residentKiB(t, s.PID()) }},
			&gauge{name: s.app + " Envoy heap KiB", slack: 2048, read: func() int { return envoyHeap(t, s.adminAddr) >> 10 }})
	}
	w.startChurn()
	w.readTraffic()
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
	stoppedEarly := t.Failed()
	if w.finish(); stoppedEarly {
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

func residentKiB(t *testing.T, pid int) int {
	size, err := strconv.Atoi(strings.TrimSpace(harness.Run(t, harness.Command{Path: "ps", Args: []string{"-o", "rss=", "-p", strconv.Itoa(pid)}}).Stdout))
	harness.Must(t, err)
	return size
}

func envoyHeap(t *testing.T, adminAddr string) int {
	var memory struct {
		Allocated int `json:"allocated,string"`
	}
	harness.Must(t, harness.Get("http://"+adminAddr+"/memory").JSON(&memory))
	return memory.Allocated
}

// diskUsage counts written blocks, since the store's length grows only by doubling.
func diskUsage(t *testing.T, pattern string) (bytes int) {
	paths, _ := filepath.Glob(pattern) // the pattern is well formed
	if len(paths) == 0 {
		t.Fatalf("no file is like %s", pattern)
	}
	for _, path := range paths {
		var stat syscall.Stat_t
		harness.Must(t, syscall.Stat(path, &stat))
		bytes += int(stat.Blocks) * 512
	}
	return bytes
}

//go:build interop && linux

package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
)

// cpuUntilAsleep is cpuDuring for brief work. Linux adds a running thread's time to its process's clock only at each
// tick, which may be 4 ms apart, so a reply can arrive before any of its cost shows.
func (s *server) cpuUntilAsleep(work func()) float64 {
	s.awaitSleep()
	return cpuDuring(func() {
		work()
		s.awaitSleep()
	}, s)
}

// awaitSleep gives up on a server that has steady work, since a tick is then a small part of its time.
func (s *server) awaitSleep() {
	const longest = 100 * time.Millisecond
	isRunning := func(thread string) bool {
		stat, _ := os.ReadFile(thread) // a thread that has ended is not running
		return bytes.Contains(stat, []byte(") R "))
	}
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", s.PID())) // the pattern is valid
	for more := load.For(longest); more(1) && slices.ContainsFunc(threads, isRunning); {
		time.Sleep(100 * time.Microsecond)
	}
}

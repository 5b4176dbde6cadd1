// Package harness runs Rollcall as its users do: the built binary, a real
// Envoy, and services that speak Eureka over HTTP. It imports nothing from the
// product, and everything that it starts stays on loopback.
//
//	server := harness.StartServer(t)
//	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}})
//	backend := harness.StartBackend(t, "orders-1")
//	server.Eureka().Register(harness.Instance{App: "orders", Addr: backend.Addr})
//	envoy.WaitRoute("orders")
//	reply := envoy.Get("orders", "/")
//
// Whatever a function starts is stopped when its T ends.
package harness

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// Patience is how long a wait lasts before it fails. It is sized for a busy
// machine and costs nothing when things work.
const Patience = 60 * time.Second

// T is the part of *testing.T that the harness needs. A Session is the other
// implementation.
type T interface {
	Helper()
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
	Failed() bool
	Cleanup(func())
	TempDir() string
}

// Must ends the test if err is not nil.
func Must(t T, err error) {
	t.Helper()
	if err != nil {
		t.Fatalf("%v", err)
	}
}

// Eventually waits until check returns nil, and otherwise ends the test with
// check's last error.
func Eventually(t T, check func() error) {
	t.Helper()
	Within(t, Patience, check)
}

// Within is Eventually with a time limit of its own.
func Within(t T, limit time.Duration, check func() error) {
	t.Helper()
	start := time.Now()
	for err := check(); err != nil; err = check() {
		waited := time.Since(start)
		if waited > limit {
			t.Fatalf("after %v: %v", limit, err)
		}
		// Quick to see what happens at once, and cheap over a long wait.
		time.Sleep(min(time.Millisecond+waited/10, 50*time.Millisecond))
	}
}

// Consistently ends the test if check returns an error at any time in period.
func Consistently(t T, period time.Duration, check func() error) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(50 * time.Millisecond) {
		elapsed := time.Since(start)
		if err := check(); err != nil {
			t.Fatalf("%v into %v: %v", elapsed.Round(time.Millisecond), period, err)
		}
		if elapsed >= period {
			return
		}
	}
}

// Session is a T for code outside a test: a program, or a TestMain that shares
// a process between tests. The zero value is ready; call Close at the end.
type Session struct {
	failed   atomic.Bool
	mu       sync.Mutex
	cleanups []func()
}

func (s *Session) Helper()      {}
func (s *Session) Failed() bool { return s.failed.Load() }

func (s *Session) Logf(format string, args ...any) {
	fmt.Fprintf(os.Stderr, format+"\n", args...)
}

func (s *Session) Errorf(format string, args ...any) {
	s.failed.Store(true)
	s.Logf(format, args...)
}

// Fatalf closes the session and exits the program.
func (s *Session) Fatalf(format string, args ...any) {
	s.Errorf(format, args...)
	s.Close()
	os.Exit(1)
}

func (s *Session) Cleanup(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cleanups = append(s.cleanups, f)
}

func (s *Session) TempDir() string {
	dir, err := os.MkdirTemp("", "rollcall-")
	Must(s, err)
	s.Cleanup(func() { Must(s, os.RemoveAll(dir)) })
	return dir
}

// Close runs the cleanups, newest first.
func (s *Session) Close() {
	s.mu.Lock()
	cleanups := s.cleanups
	s.cleanups = nil
	s.mu.Unlock()
	for _, cleanup := range cleanups {
		defer cleanup()
	}
}

//go:build interop && linux

package main

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rollcall-mesh/rollcall/e2e/bench/load"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/interop/programs"
)

// connections is how many callers send at once where the aim is to keep a server busy.
const connections = 64

// server is any program under test.
type server struct {
	*harness.Process
	*load.Client
	// Population is what the server holds, once it has been filled.
	*load.Population
	name, xdsAddr string
	// rollcall is nil for the others.
	rollcall *harness.Server
	// child is a process that Process started, to be measured in its place.
	child int
}

func (s *server) PID() int { return cmp.Or(s.child, s.Process.PID()) }

func (b *bench) newRollcall(args ...string) *harness.Server {
	if b.profiles != "" {
		args = append(args, "--pprof")
	}
	return harness.NewServer(about{b, "Rollcall"}, args...)
}

func (b *bench) measured(r *harness.Server) *server {
	return &server{Process: r.Process, Client: load.NewClient(about{b, "Rollcall"}, r.EurekaAddr), name: "Rollcall", xdsAddr: r.XDSAddr, rollcall: r}
}

func (b *bench) startRollcall() *server { return b.measured(b.newRollcall().Start()) }

var baselineBuilt sync.Once

// startBaseline starts the program in the folder baseline.
func (b *bench) startBaseline(name, kind string) *server {
	path := harness.Root(b, "bin", "bench", "baseline")
	baselineBuilt.Do(func() {
		harness.Must(b, harness.Exec(harness.Root(b), "go", "build", "-buildvcs=false", "-o", path, "./e2e/bench/baseline"))
	})
	addr, xdsAddr := harness.FreeAddr(b), harness.FreeAddr(b)
	process := harness.Start(about{b, name}, harness.Command{
		Name: name, Path: path, Args: []string{kind, addr, xdsAddr}, Env: []string{"GRPC_GO_LOG_SEVERITY_LEVEL=warning"},
	})
	process.Await(harness.Patience, func() error { return harness.Listening(addr) })
	return &server{Process: process, Client: load.NewClient(about{b, name}, addr), name: name, xdsAddr: xdsAddr}
}

func (b *bench) startEureka(name string, java *programs.EurekaServer) *server {
	java.LaunchUntuned()
	java.WaitReady()
	return &server{Process: java.Process, Client: load.NewClient(about{b, name}, java.Addr), name: name}
}

// fill registers a population.
func (b *bench) fill(s *server, shape load.Shape) *server {
	s.Population = load.NewPopulation(shape)
	s.DoAll(connections, load.Requests(b, s.All(), false))
	return s
}

// cpu is the time that all the server's threads have run, in the kernel too.
func (s *server) cpu() float64 {
	const schedulerClock = 2 // see clock_getcpuclockid(3)
	var used unix.Timespec
	if err := unix.ClockGettime(int32(^s.PID()<<3|schedulerClock), &used); err != nil {
		panic(fmt.Sprintf("%s has ended: %v\n%s", s.name, err, s.Log()))
	}
	return time.Duration(used.Nano()).Seconds()
}

func cpuDuring(work func(), servers ...*server) (used float64) {
	for _, s := range servers {
		used -= s.cpu()
	}
	work()
	for _, s := range servers {
		used += s.cpu()
	}
	return used
}

// The fields of /proc/PID/status for a process's resident memory.
const (
	residentNow  = "VmRSS:"
	residentPeak = "VmHWM:"
	// residentPrivate leaves out the program's own file, which all its processes on a machine share.
	residentPrivate = "RssAnon:"
)

func (b *bench) mebibytes(s *server, field string) float64 {
	_, rest, _ := strings.Cut(harness.ReadFile(b, fmt.Sprintf("/proc/%d/status", s.PID())), field)
	var kibibytes float64
	_, err := fmt.Sscan(rest, &kibibytes)
	harness.Must(b, err)
	return kibibytes / 1024
}

// profile, if profiles were asked for, saves Rollcall's until stop is called. `go tool pprof DIR/NAME-*.cpu` joins them.
func (b *bench) profile(name string, s *server) (stop func()) {
	if b.profiles == "" || s.rollcall == nil {
		return func() {}
	}
	keep := func(route, file string) {
		reply := s.rollcall.Get("/debug/pprof/" + route)
		harness.Must(b, reply.OK())
		harness.Must(b, os.MkdirAll(b.profiles, 0o755))
		harness.Must(b, os.WriteFile(filepath.Join(b.profiles, file), []byte(reply.Body), 0o644))
	}
	var stopped atomic.Bool
	done := make(chan struct{})
	go func() {
		defer close(done)
		for !stopped.Load() {
			keep("profile?seconds=1", fmt.Sprintf("%s-%d.cpu", name, time.Now().UnixMilli()))
		}
	}()
	return func() {
		stopped.Store(true)
		<-done
		keep("heap?gc=1", name+".heap")
	}
}

// Package child runs the processes that the agent and the sidecar look after. From the first Start on it collects
// every child that ends, so a program that uses it cannot also use os/exec's Wait.
package child

import (
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// Process is a child and, if it has a process group of its own, whatever it starts.
type Process struct {
	pid int
	// group is what signals for them all are sent to.
	group    int
	exited   chan struct{}
	exitCode int
}

var running = struct {
	sync.Mutex
	byPID map[int]*Process
}{byPID: map[int]*Process{}}

// Start gives a child a process group of its own, so that Ctrl-C does not reach it. On Linux it gets the signal
// ifOrphaned if this process dies. Its standard streams must be files or nil.
func Start(cmd *exec.Cmd, ifOrphaned syscall.Signal) (*Process, error) {
	return start(cmd, true, ifOrphaned)
}

func start(cmd *exec.Cmd, ownGroup bool, ifOrphaned syscall.Signal) (*Process, error) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: ownGroup}
	tieToParent(cmd.SysProcAttr, ifOrphaned)
	startReaping()
	running.Lock() // or a child that ends at once could be collected before it is listed
	defer running.Unlock()

	p, started := &Process{exited: make(chan struct{})}, make(chan error)
	go func() {
		runtime.LockOSThread() // the tie is to this thread
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		if started <- err; err == nil {
			<-p.exited
		}
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	p.pid, p.group = cmd.Process.Pid, cmd.Process.Pid
	if ownGroup {
		p.group = -p.pid
	}
	running.byPID[p.pid] = p
	return p, cmd.Process.Release()
}

var startReaping = sync.OnceFunc(func() {
	ended := make(chan os.Signal, 1)
	signal.Notify(ended, syscall.SIGCHLD)
	go func() {
		for range ended {
			reap()
		}
	}()
})

// reap collects the children that have ended, inherited orphans too, as the first process of a container must.
func reap() {
	running.Lock()
	defer running.Unlock()
	for {
		var status syscall.WaitStatus
		pid, _ := syscall.Wait4(-1, &status, syscall.WNOHANG, nil) // fails when there is no child
		if pid <= 0 {
			return
		}
		if p := running.byPID[pid]; p != nil {
			delete(running.byPID, pid)
			if p.exitCode = status.ExitStatus(); status.Signaled() {
				p.exitCode = ExitCodeFor(status.Signal())
			}
			close(p.exited)
		}
	}
}

// ExitCodeFor is how shells report a death by the signal.
func ExitCodeFor(signal os.Signal) int { return 128 + int(signal.(syscall.Signal)) }

// Exited is closed once the child itself has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// ExitCode waits for the child to end.
func (p *Process) ExitCode() int {
	<-p.exited
	return p.exitCode
}

// Stop ends the whole group, since a start-up script may exit long before the server that it ran, and returns the
// child's exit code. SIGKILL follows SIGTERM after the timeout, or when something arrives on hurry.
func (p *Process) Stop(timeout time.Duration, hurry <-chan os.Signal, log *zap.Logger) int {
	asked := !wait.Closed(p.exited)
	poll, deadline := time.Tick(20*time.Millisecond), time.After(timeout)
	for alive := p.Signal(syscall.SIGTERM); alive; {
		select {
		case <-poll:
			alive = p.Signal(0)
			continue
		case <-deadline:
		case <-hurry:
		}
		log.Warn("killing a process that has not ended after SIGTERM", zap.Int("pid", p.pid))
		p.Signal(syscall.SIGKILL)
		break
	}
	if !wait.Closed(p.exited) {
		_ = syscall.Kill(p.pid, syscall.SIGKILL) // it left its group, or is ending already
	}
	// Dying of the SIGTERM is a clean stop, and so is the 143 that a JVM gives for it.
	if code := p.ExitCode(); !asked || code != ExitCodeFor(syscall.SIGTERM) {
		return code
	}
	return 0
}

// Signal goes to the whole group, and reports whether any process was left in it.
func (p *Process) Signal(signal syscall.Signal) bool {
	if p.group == p.pid && wait.Closed(p.exited) {
		return false // the id may be another process's by now
	}
	return syscall.Kill(p.group, signal) == nil
}

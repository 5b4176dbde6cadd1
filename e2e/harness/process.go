package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Command describes a child process.
type Command struct {
	Name string // in failure reports; the program's file name by default
	Path string
	Args []string
	Env  []string // added to this process's, less its ROLLCALL_* variables
	Dir  string
}

// Process is a child that can be signalled and started again. It is killed when
// the test ends, and its output is shown if the test failed.
type Process struct {
	Command Command // read at each start

	t       T
	logPath string
	races   string // from WatchRaces
	run     *run
}

// run is one life of a Process.
type run struct {
	cmd      *exec.Cmd
	exited   chan struct{}
	exitedAt time.Time
}

// Start starts a child process.
func Start(t T, command Command) *Process {
	t.Helper()
	p := newProcess(t, command)
	p.Start()
	return p
}

func newProcess(t T, command Command) *Process {
	if command.Name == "" {
		command.Name = filepath.Base(command.Path)
	}
	p := &Process{Command: command, t: t, logPath: WriteFile(t, "output.log", ""), races: WatchRaces(t)}
	t.Cleanup(func() {
		p.Kill()
		if log := p.Log(); t.Failed() && log != "" {
			lines := strings.Split(strings.TrimSpace(log), "\n")
			t.Logf("last output of %s:\n%s", p.Command.Name, strings.Join(lines[max(0, len(lines)-60):], "\n"))
		}
	})
	return p
}

func (c Command) cmd(races string) *exec.Cmd {
	cmd := exec.Command(c.Path, c.Args...)
	cmd.Dir = c.Dir
	for _, variable := range cmd.Environ() {
		if !strings.HasPrefix(variable, "ROLLCALL_") {
			cmd.Env = append(cmd.Env, variable)
		}
	}
	cmd.Env = slices.Concat(cmd.Env, []string{races}, c.Env)
	cmd.SysProcAttr = childAttributes()
	return cmd
}

// Start starts the process again after it has exited.
func (p *Process) Start() {
	p.t.Helper()
	if p.Running() {
		p.t.Fatalf("%s is already running", p.Command.Name)
	}
	log, err := os.OpenFile(p.logPath, os.O_WRONLY|os.O_APPEND, 0)
	Must(p.t, err)
	defer log.Close()

	r := &run{cmd: p.Command.cmd(p.races), exited: make(chan struct{})}
	r.cmd.Stdout, r.cmd.Stderr = log, log
	started := make(chan error)
	go func() {
		// The child dies with the thread that started it, so keep that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := r.cmd.Start()
		started <- err
		if err == nil {
			_ = r.cmd.Wait() // the outcome is in ProcessState
			r.exitedAt = time.Now()
			_ = syscall.Kill(-r.cmd.Process.Pid, syscall.SIGKILL) // its children, if any are left
			close(r.exited)
		}
	}()
	if err := <-started; err != nil {
		p.t.Fatalf("cannot start %s: %v", p.Command.Name, err)
	}
	p.run = r
}

// PID returns the process id.
func (p *Process) PID() int { return p.run.cmd.Process.Pid }

// Running reports whether the process has started and not yet exited.
func (p *Process) Running() bool {
	if p.run == nil {
		return false
	}
	select {
	case <-p.run.exited:
		return false
	default:
		return true
	}
}

// Signal sends a signal, unless the process has exited.
func (p *Process) Signal(signal syscall.Signal) {
	p.t.Helper()
	if err := p.run.cmd.Process.Signal(signal); !errors.Is(err, os.ErrProcessDone) {
		Must(p.t, err)
	}
}

// Freeze stops the process in its tracks until Resume.
func (p *Process) Freeze() {
	p.t.Helper()
	p.Signal(syscall.SIGSTOP)
	// Its threads run on until each has taken the signal.
	_, err := syscall.Wait4(p.PID(), nil, syscall.WUNTRACED, nil)
	Must(p.t, err)
}

// Resume undoes Freeze.
func (p *Process) Resume() { p.Signal(syscall.SIGCONT) }

// Kill is kill -9. It returns the time at which the process had exited.
func (p *Process) Kill() time.Time {
	if p.run == nil {
		return time.Time{}
	}
	p.Signal(syscall.SIGKILL)
	p.Wait()
	return p.run.exitedAt
}

// Stop sends SIGTERM and returns the exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait waits for the process to exit and returns its code, or -1 after a signal.
func (p *Process) Wait() int {
	p.t.Helper()
	select {
	case <-p.run.exited:
	case <-time.After(Patience):
		p.t.Fatalf("%s is still running after %v", p.Command.Name, Patience)
	}
	return p.run.cmd.ProcessState.ExitCode()
}

// Log returns standard output and standard error so far, over all starts.
func (p *Process) Log() string { return ReadFile(p.t, p.logPath) }

// Await is Within, but gives up as soon as the process exits.
func (p *Process) Await(limit time.Duration, check func() error) {
	p.t.Helper()
	Within(p.t, limit, func() error {
		p.t.Helper()
		running := p.Running()
		err := check()
		if err != nil && !running {
			p.t.Fatalf("%s ended (%v): %v", p.Command.Name, p.run.cmd.ProcessState, err)
		}
		return err
	})
}

// WaitLog waits for text to appear in the output.
func (p *Process) WaitLog(text string) {
	p.t.Helper()
	p.Await(Patience, func() error {
		if !strings.Contains(p.Log(), text) {
			return fmt.Errorf("%s has not printed %q", p.Command.Name, text)
		}
		return nil
	})
}

package agent

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"go.uber.org/zap"
	"golang.org/x/term"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// child is the service's command and whatever that starts. They have a process
// group of their own, so that Ctrl-C does not reach them before the drain.
type child struct {
	pid      int
	exited   chan struct{} // closed once the command itself has ended
	exitCode int
}

func startChild(command []string) (*child, error) {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	// Reading the terminal would suspend a process outside its foreground group.
	if !term.IsTerminal(int(os.Stdin.Fd())) {
		cmd.Stdin = os.Stdin
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	tieToAgent(cmd.SysProcAttr)

	// Services use these to reload, reopen logs and dump threads.
	forward := make(chan os.Signal, 4)
	signal.Notify(forward, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)

	c := &child{exited: make(chan struct{})}
	started := make(chan error)
	go func() {
		runtime.LockOSThread() // the tie is to this thread
		defer runtime.UnlockOSThread()
		if err := cmd.Start(); err != nil {
			started <- err
			return
		}
		c.pid = cmd.Process.Pid
		close(started)
		c.reap()
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("cannot start the command: %w", err)
	}
	go func() {
		for {
			select {
			case received := <-forward:
				_ = cmd.Process.Signal(received) // fails only if it has just ended
			case <-c.exited:
				return
			}
		}
	}()
	return c, nil
}

// reap collects the command and every orphan that the agent inherits, as the
// first process of a container must.
func (c *child) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if errors.Is(err, syscall.ECHILD) {
			return
		}
		if pid == c.pid {
			c.exitCode = status.ExitStatus()
			if status.Signaled() {
				c.exitCode = 128 + int(status.Signal()) // as shells report it
			}
			close(c.exited)
		}
	}
}

// stop ends the whole group, since a start-up script may exit long before the
// server that it ran, and returns the command's exit code.
func (c *child) stop(timeout time.Duration, hurry <-chan os.Signal, log *zap.Logger) int {
	asked := !wait.Closed(c.exited)
	poll, deadline := time.Tick(20*time.Millisecond), time.After(timeout)
	for alive := c.signalGroup(syscall.SIGTERM); alive; {
		select {
		case <-poll:
			alive = c.signalGroup(0)
			continue
		case <-deadline:
		case <-hurry:
		}
		log.Warn("killing the command, which has not ended after SIGTERM")
		c.signalGroup(syscall.SIGKILL)
		break
	}
	if !wait.Closed(c.exited) {
		_ = syscall.Kill(c.pid, syscall.SIGKILL) // it left its group, or is ending already
	}
	<-c.exited
	// Dying of the SIGTERM is a clean stop, and so is the 143 that a JVM gives for it.
	if asked && c.exitCode == 128+int(syscall.SIGTERM) {
		return 0
	}
	return c.exitCode
}

// signalGroup reports whether any process was left to signal.
func (c *child) signalGroup(signal syscall.Signal) bool {
	return syscall.Kill(-c.pid, signal) == nil
}

package child

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"golang.org/x/term"
)

// Command is a program that the user asked for. It has this process's standard streams.
type Command struct {
	Args []string
	// Env is added to this process's variables.
	Env []string
	// Interactive leaves it in this process's group, where it can read the terminal and gets Ctrl-C from there.
	Interactive bool
}

// OnTerminal reports whether standard input is a terminal.
func OnTerminal() bool { return term.IsTerminal(int(os.Stdin.Fd())) }

// Start passes on the signals that services use to reload, reopen logs and dump threads. SIGINT and SIGTERM are
// the caller's to handle.
func (c Command) Start() (*Process, error) {
	cmd := exec.Command(c.Args[0], c.Args[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), c.Env...), os.Stdout, os.Stderr
	// Reading the terminal would suspend a process outside its foreground group.
	if c.Interactive || !OnTerminal() {
		cmd.Stdin = os.Stdin
	}
	forward := make(chan os.Signal, 4)
	signal.Notify(forward, syscall.SIGHUP, syscall.SIGQUIT, syscall.SIGUSR1, syscall.SIGUSR2)
	p, err := start(cmd, !c.Interactive, syscall.SIGTERM)
	if err != nil {
		return nil, fmt.Errorf("cannot start the command: %w", err)
	}
	go func() {
		for {
			select {
			case received := <-forward:
				if !c.GetsFromTerminal(received) {
					_ = syscall.Kill(p.pid, received.(syscall.Signal)) // fails only if it has just ended
				}
			case <-p.exited:
				return
			}
		}
	}()
	return p, nil
}

// GetsFromTerminal reports whether passing a signal on would deliver one key press twice.
func (c Command) GetsFromTerminal(signal os.Signal) bool {
	return c.Interactive && (signal == syscall.SIGINT || signal == syscall.SIGQUIT)
}

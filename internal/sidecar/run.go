package sidecar

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"runtime/debug"
	"syscall"

	"github.com/rollcall-mesh/rollcall/internal/child"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

// Ready describes a sidecar to what runs beside it.
type Ready struct {
	// Env holds the proxy variables, if there is a command.
	Env []string
	// InboundPort is 0 if there is none. ForwardsTo are the addresses at which the application may get its calls.
	InboundPort uint16
	ForwardsTo  []netip.Addr
}

// Around calls run once a sidecar is ready, and stops the sidecar afterwards. The
// command, which may be empty, is what run will start.
func Around(opts Options, command []string, stop <-chan os.Signal, run func(Ready) (int, error)) (exitCode int, err error) {
	if len(command) > 0 {
		// A typing mistake is reported before any wait for Rollcall.
		if _, err := exec.LookPath(command[0]); err != nil {
			return 0, fmt.Errorf("cannot start the command: %w", err)
		}
	}
	s, err := start(opts, len(command) > 0, stop)
	if errors.Is(err, errIssuerAppeared) {
		opts.Log.Info("starting again, since the server now issues certificates")
		s, err = start(opts, len(command) > 0, stop)
	}
	if early := (interrupted{}); errors.As(err, &early) {
		if len(command) == 0 {
			return 0, nil
		}
		return child.ExitCodeFor(early.signal), nil // a command that never ran has not succeeded
	} else if err != nil {
		return 0, err
	}
	defer s.stop(stop)
	stayLight()
	ready := Ready{InboundPort: s.node.InboundListen.Port()}
	if ready.InboundPort != 0 {
		ready.ForwardsTo = snapshot.Local{Listen: s.node.InboundListen, Forward: s.node.InboundApp}.AppAddresses()
	}
	if len(command) > 0 {
		ready.Env = s.environment()
	}
	return run(ready)
}

// stayLight suits a process that runs beside every application, and from now on allocates next to nothing.
func stayLight() {
	debug.SetGCPercent(10)
	debug.FreeOSMemory()
}

// Run keeps a sidecar until a signal comes on stop. Given a command, it passes the signals on instead, keeps the
// sidecar until the command has ended, and returns its exit code.
func Run(opts Options, args []string, stop <-chan os.Signal) (exitCode int, err error) {
	return Around(opts, args, stop, func(ready Ready) (int, error) {
		if len(args) == 0 {
			<-stop
			return 0, nil
		}
		command := child.Command{Args: args, Env: ready.Env, Interactive: child.OnTerminal()}
		process, err := command.Start()
		if err != nil {
			return 0, err
		}
		for {
			select {
			case signal := <-stop:
				if !command.GetsFromTerminal(signal) {
					process.Signal(signal.(syscall.Signal))
				}
			case <-process.Exited():
				return process.Stop(drainTimeout, stop, opts.Log), nil // for what it leaves behind
			}
		}
	})
}

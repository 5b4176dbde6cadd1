package sidecar

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/child"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/bootstrap"
)

const (
	// The delay before a restart doubles from the first to the longest, and starts over after a run of stableRun.
	firstDelay   = 100 * time.Millisecond
	longestDelay = 10 * time.Second
	stableRun    = time.Minute

	// exitTimeout is for Envoy to flush its logs and spans.
	exitTimeout = 5 * time.Second
	// mostWorkers keeps a sidecar small on a large machine, where Envoy would start a worker for every core.
	mostWorkers = 4
	// tokenVariable takes the token to Envoy, since arguments are public and files stay behind.
	tokenVariable = "ROLLCALL_TOKEN"
)

// envoyExit is the error for an Envoy that ended by itself, with this code.
type envoyExit int

func (e envoyExit) Error() string {
	return fmt.Sprintf("exit code %d from Envoy; its own messages are above", int(e))
}

// supervise gives up only if Envoy has never been ready, when the fault is most likely in the flags. A crash gets a
// few more tries even then, since Envoy can crash when it races another sidecar for a view's port.
func (s *sidecar) supervise() {
	defer close(s.ended)
	defer func() {
		s.release()
		if err := s.reportStopped(); err != nil && wait.Closed(s.ready.Reached) {
			s.opts.Log.Info("could not tell Rollcall that the sidecar has stopped, so it may be listed as disconnected", zap.Error(err))
		}
	}()
	for delay := firstDelay; ; delay = min(2*delay, longestDelay) {
		started := time.Now()
		err := s.runEnvoy()
		mayBeRace := errors.Is(err, envoyExit(child.ExitCodeFor(syscall.SIGSEGV))) && delay < time.Second
		if err == nil || !wait.Closed(s.ready.Reached) && !mayBeRace {
			s.failure = err
			return
		}
		if time.Since(started) >= stableRun {
			delay = firstDelay
		}
		s.opts.Log.Error("restarting Envoy", zap.Error(err), zap.Duration("after", delay))
		select {
		case <-time.After(delay):
		case <-s.stopping.Reached:
			return
		}
	}
}

// runEnvoy returns when Envoy has ended, with nil if the sidecar is stopping.
func (s *sidecar) runEnvoy() error {
	process, err := s.startEnvoy()
	if err != nil {
		return fmt.Errorf("cannot start Envoy: %w", err)
	}
	defer process.Stop(exitTimeout, nil, s.opts.Log)

	started := time.Now()
	poll, complain := time.After(pollInterval), time.After(3*time.Second)
	for {
		select {
		case <-process.Exited():
			return envoyExit(process.ExitCode())
		case <-s.stopping.Reached:
			s.dialled = s.envoy.dialled()
			s.envoy.silenceWarnings()
			return nil
		case <-complain:
			s.opts.Log.Warn("still waiting for Envoy's configuration; check that `rollcall serve` is running and ready, "+
				"that --xds-addr is its xDS port, whether that has TLS, and any credentials", zap.Strings("xds", s.node.Servers))
			complain = time.After(30 * time.Second)
		case <-poll:
			switch configured, listeners := s.envoy.state(); {
			case !configured:
				poll = time.After(min(pollInterval+time.Since(started)/10, time.Second))
			case !listeners[snapshot.Sidecar]:
				return errors.New("no listener on " + s.listen.String() + "; Envoy's own messages are above")
			case s.node.InboundListen.IsValid() && !listeners[snapshot.InboundListener]:
				return errors.New("no listener on " + s.inbound.String() + "; Envoy's own messages are above, unless the xDS server is an older Rollcall")
			default:
				if complain = nil; wait.Closed(s.ready.Reached) {
					s.opts.Log.Info("the sidecar is ready again")
				}
				s.ready.Reach()
			}
		}
	}
}

// startEnvoy passes the bootstrap as an argument, so that it needs no writable directory and leaves nothing behind.
func (s *sidecar) startEnvoy() (*child.Process, error) {
	token, err := s.opts.token()
	if err != nil {
		return nil, err
	}
	node := s.node
	if token != "" {
		node.TokenEnv = tokenVariable
	}
	config, err := bootstrap.Render(node)
	if err != nil {
		return nil, err
	}
	// Hot restart uses a socket and shared memory that a second Envoy on the host would fail to get. The misc
	// component remarks at each start on the fields that Rollcall sets, which no user can act on.
	cmd := exec.Command(s.program, "--disable-hot-restart", "--log-level", "warn", "--component-log-level", "misc:error",
		"--concurrency", strconv.Itoa(min(runtime.GOMAXPROCS(0), mostWorkers)), "--config-yaml", string(config))
	cmd.Env = append(os.Environ(), tokenVariable+"="+token)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr // standard output is the command's alone
	return child.Start(cmd, syscall.SIGKILL)
}

package harness

import (
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// Result is the outcome of a command that has ended.
type Result struct {
	Code           int
	Stdout, Stderr string
}

// Run runs a command to its end, killing it if that takes longer than Patience.
func Run(t T, command Command) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd := command.cmd(WatchRaces(t))
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	runtime.LockOSThread() // as in Process.Start
	defer runtime.UnlockOSThread()
	Must(t, cmd.Start())
	timeout := time.AfterFunc(Patience, func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
	_ = cmd.Wait() // the outcome is in ProcessState
	if !timeout.Stop() {
		t.Fatalf("%s was still running after %v:\n%s%s", cmd, Patience, &stdout, &stderr)
	}
	return Result{Code: cmd.ProcessState.ExitCode(), Stdout: stdout.String(), Stderr: stderr.String()}
}

// Rollcall runs the built binary to its end.
func Rollcall(t T, args ...string) Result {
	t.Helper()
	return Run(t, Command{Path: Binary(t), Args: args})
}

// Ended returns nil if the command exited with a code and printed each text, as Contains finds it.
func (r Result) Ended(code int, texts ...string) error {
	if r.Code != code {
		return fmt.Errorf("exit code %d, want %d:\n%s%s", r.Code, code, r.Stdout, r.Stderr)
	}
	return Contains(r.Stdout+r.Stderr, texts...)
}

// Expect ends the test unless the command Ended so.
func Expect(t T, result Result, code int, texts ...string) {
	t.Helper()
	Must(t, result.Ended(code, texts...))
}

// Succeed runs the built binary, which must exit with 0, and returns its standard output.
func Succeed(t T, args ...string) string {
	t.Helper()
	result := Rollcall(t, args...)
	if err := result.Ended(0); err != nil {
		t.Fatalf("rollcall %v: %v", args, err)
	}
	return result.Stdout
}

// Contains looks for each text, with runs of white space taken as one space.
func Contains(output string, texts ...string) error {
	squeezed := strings.Join(strings.Fields(output), " ")
	for _, text := range texts {
		if !strings.Contains(squeezed, text) {
			return fmt.Errorf("%q is missing from:\n%s", text, output)
		}
	}
	return nil
}

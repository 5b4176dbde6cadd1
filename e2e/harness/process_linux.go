package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// childAttributes gives a child its own process group, and has the kernel kill
// it if this process dies without cleaning up.
func childAttributes() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}

// EnvoyPID returns the process id of the Envoy that a `rollcall sidecar` runs.
func (p *Process) EnvoyPID() int {
	p.t.Helper()
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", p.PID()))
	for _, list := range lists {
		for child := range strings.FieldsSeq(ReadFile(p.t, list)) {
			if args, _ := os.ReadFile("/proc/" + child + "/cmdline"); strings.Contains(string(args), "--disable-hot-restart") {
				pid, err := strconv.Atoi(child)
				Must(p.t, err)
				return pid
			}
		}
	}
	p.t.Fatalf("the sidecar has no Envoy")
	return 0
}

package child

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// tieToParent has a child signalled if this process is killed, and makes this process the parent of its orphans.
func tieToParent(attributes *syscall.SysProcAttr, signal syscall.Signal) {
	attributes.Pdeathsig = signal
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // if refused, init collects them
}

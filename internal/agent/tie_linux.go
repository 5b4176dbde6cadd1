package agent

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// tieToAgent has the command told to stop if the agent is killed, since nothing
// would renew its lease, and makes the agent the parent of the command's orphans.
func tieToAgent(attributes *syscall.SysProcAttr) {
	attributes.Pdeathsig = syscall.SIGTERM
	_ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) // if refused, init collects them
}

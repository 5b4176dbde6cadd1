package harness

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// Vanish has the kernel drop every packet for a backend started by Serve, as if its machine had lost power:
// new connections hang, and what is sent on open ones is never acknowledged.
func (b *Backend) Vanish() {
	b.t.Helper()
	dropAll := &unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K}}
	for socket := range b.sockets.Range {
		raw, err := socket.(syscall.Conn).SyscallConn()
		Must(b.t, err)
		// Control fails only for a connection that has just closed.
		_ = raw.Control(func(fd uintptr) {
			err = unix.SetsockoptSockFprog(int(fd), unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, dropAll)
		})
		Must(b.t, err)
	}
}

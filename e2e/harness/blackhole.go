package harness

import (
	"errors"
	"net"
	"syscall"
	"time"
)

// StartBlackhole returns an address at which new connections hang, as they do
// when a machine is dead. It is a listener whose queue is full, so the kernel
// drops each SYN.
func StartBlackhole(t T) string {
	t.Helper()
	addr := FreeAddr(t)
	listener, err := net.Listen("tcp", addr)
	Must(t, err)
	t.Cleanup(func() { listener.Close() })
	raw, err := listener.(*net.TCPListener).SyscallConn()
	Must(t, err)
	Must(t, raw.Control(func(fd uintptr) { err = syscall.Listen(int(fd), 1) }))
	Must(t, err)

	// The queue is full once two attempts in a row hang; one may be a busy machine.
	for attempts, hung := 0, 0; hung < 2; attempts++ {
		conn, err := net.DialTimeout("tcp", addr, 200*time.Millisecond)
		var netErr net.Error
		if errors.As(err, &netErr) && netErr.Timeout() {
			hung++
			continue
		}
		Must(t, err)
		t.Cleanup(func() { conn.Close() })
		if hung = 0; attempts > 100 {
			t.Fatalf("cannot fill the queue of %s", addr)
		}
	}
	return addr
}

package harness

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
)

// Ports come from below the ephemeral range, so no outgoing connection takes
// one while its owner is starting or restarting.
const firstPort, portCount = 20000, 12000

var ports = struct {
	sync.Mutex
	next int
}{next: rand.IntN(portCount)}

// portClaims has a byte for each port. A process locks the bytes of its ports,
// and the kernel frees them however it ends.
var portClaims = sync.OnceValues(func() (*os.File, error) {
	path := fmt.Sprintf("/tmp/rollcall-ports-%d", os.Getuid()) // not $TMPDIR, which runs may not share
	return os.OpenFile(path, os.O_CREATE|os.O_RDWR, 0o600)
})

// FreePort returns a loopback port that no other test, in any process, is given.
func FreePort(t T) int {
	t.Helper()
	claims, err := portClaims()
	Must(t, err)
	ports.Lock()
	defer ports.Unlock()
	for range portCount {
		port := firstPort + ports.next%portCount
		ports.next++
		claim := syscall.Flock_t{Type: syscall.F_WRLCK, Start: int64(port), Len: 1}
		if syscall.FcntlFlock(claims.Fd(), syscall.F_SETLK, &claim) == nil && canBind(port) {
			return port
		}
	}
	t.Fatalf("no free port from %d to %d", firstPort, firstPort+portCount)
	return 0
}

func canBind(port int) bool {
	// A child forked just now would hold the port until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	fd, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		return false
	}
	defer syscall.Close(fd)
	return syscall.Bind(fd, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: port}) == nil
}

// FreeAddr returns 127.0.0.1 with a FreePort.
func FreeAddr(t T) string {
	t.Helper()
	return fmt.Sprintf("127.0.0.1:%d", FreePort(t))
}

// SplitAddr returns the IP and the port of addr.
func SplitAddr(t T, addr string) (ip string, port int) {
	t.Helper()
	parsed, err := netip.ParseAddrPort(addr)
	Must(t, err)
	return parsed.Addr().String(), int(parsed.Port())
}

// Listening reports, as a check for Eventually, whether addr accepts connections.
func Listening(addr string) error {
	conn, err := net.DialTimeout("tcp", addr, Patience)
	if err != nil {
		return err
	}
	return conn.Close()
}

//go:build interop

package mtls

import (
	"bytes"
	"io"
	"net"
	"sync"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// link is the network between a caller's machine and an instance's. It records all that crosses it.
type link struct {
	mu       sync.Mutex
	captured bytes.Buffer
}

func (l *link) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.captured.Write(data)
}

// take returns what has crossed since the last call.
func (l *link) take() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	defer l.captured.Reset()
	return l.captured.String()
}

// to returns the address at which a port is reached over the link.
func (l *link) to(t *testing.T, target string) string {
	listener, err := net.Listen("tcp", harness.FreeAddr(t))
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	carry := func(to, from net.Conn) {
		defer to.Close()
		_, _ = io.Copy(to, io.TeeReader(from, l)) // either end may close first
	}
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			go carry(far, near)
			go carry(near, far)
		}
	}()
	return listener.Addr().String()
}

//go:build interop

package transparency

import (
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// exchange sends raw text, and meanwhile reads until the reply holds the text in until.
func exchange(t *testing.T, addr, request, until string) (reply string) {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	harness.Must(t, err)
	defer conn.Close()
	harness.Must(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	go func() { _, _ = io.WriteString(conn, request) }() // an early reply may cut it short
	for buffer := make([]byte, 4096); !strings.Contains(reply, until); {
		n, err := conn.Read(buffer)
		harness.Must(t, err)
		reply += string(buffer[:n])
	}
	return reply
}

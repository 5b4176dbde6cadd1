package faults

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestAProxyRefusesRequestsOnlyWhileKeptBodiesFillItsHeap(t *testing.T) {
	t.Parallel()
	server := harness.NewServer(t).Start()
	printed := harness.Succeed(t, "bootstrap", "--xds-addr", server.XDSAddr)
	harness.Must(t, harness.Contains(printed, fmt.Sprint(1024*mebibyte)))
	smaller := strings.Replace(printed, fmt.Sprint(1024*mebibyte), fmt.Sprint(128*mebibyte), 1)
	m := mesh{server: server, envoy: harness.StartEnvoy(t, harness.EnvoyOptions{Bootstrap: smaller})}
	m.add(t, "uploads", nil, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }, "a")
	m.envoy.WaitRoute("uploads")
	request := m.envoy.Request("uploads", "/")

	// All the uploads begin first, so that the proxy refuses none of them.
	uploads := make([]net.Conn, 5)
	for i := range uploads {
		conn, err := net.Dial("tcp", m.envoy.Addr)
		harness.Must(t, err)
		defer conn.Close()
		_, err = fmt.Fprintf(conn, "PUT / HTTP/1.1\r\nHost: uploads\r\nContent-Length: %d\r\n\r\n", 31*mebibyte)
		harness.Must(t, err)
		uploads[i] = conn
	}
	harness.Must(t, request.Send().OK())
	for _, conn := range uploads {
		_, err := conn.Write(make([]byte, 30*mebibyte))
		harness.Must(t, err)
	}
	harness.Eventually(t, func() error { return request.Send().HasStatus(http.StatusServiceUnavailable) })

	for _, conn := range uploads {
		conn.Close()
	}
	harness.Eventually(t, func() error { return request.Send().OK() })
}

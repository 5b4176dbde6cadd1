package faults

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestUploadsDoNotFillAGatewaysHeap(t *testing.T) {
	t.Parallel()
	server := harness.NewServer(t).WriteConfig("gateways: {edge: {expose: [{service: uploads, prefix: /}]}}").Start()
	printed := harness.Succeed(t, "bootstrap", "--role", "gateway", "--name", "edge", "--xds-addr", server.XDSAddr)
	harness.Must(t, harness.Contains(printed, fmt.Sprint(1024*mebibyte)))
	smaller := strings.Replace(printed, fmt.Sprint(1024*mebibyte), fmt.Sprint(128*mebibyte), 1)
	m := mesh{server: server, envoy: harness.StartEnvoy(t, harness.EnvoyOptions{Bootstrap: smaller})}
	m.add(t, "uploads", nil, func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }, "a")
	request := m.envoy.Request("any", "/")
	harness.Eventually(t, func() error { return request.Send().OK() })

	// Together these are half as large again as the heap, and each stops a byte short of its end.
	body := make([]byte, 8*mebibyte)
	for range 24 {
		conn, err := net.Dial("tcp", m.envoy.Addr)
		harness.Must(t, err)
		defer conn.Close()
		harness.Must(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
		_, err = fmt.Fprintf(conn, "PUT / HTTP/1.1\r\nHost: any\r\nContent-Length: %d\r\n\r\n", len(body)+1)
		harness.Must(t, err)
		_, err = conn.Write(body)
		harness.Must(t, err)
	}
	harness.Consistently(t, 300*time.Millisecond, func() error { return request.Send().OK() })
}

// The instance that refuses is never ejected here, so that it meets half of the uploads.
func TestAGatewayRetriesUploadsThatAreLargerThanItKeeps(t *testing.T) {
	t.Parallel()
	server := harness.NewServer(t).WriteConfig(`
defaults: {balancing: round-robin, outliers: {connect-failures: 0}}
gateways: {edge: {expose: [{service: uploads, prefix: /}]}}
`).Start()
	printed := harness.Succeed(t, "bootstrap", "--role", "gateway", "--name", "edge", "--xds-addr", server.XDSAddr)
	m := mesh{server: server, envoy: harness.StartEnvoy(t, harness.EnvoyOptions{Bootstrap: printed})}
	m.uploadPastARefusal(t)
}

package security_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestInputPastALimitIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t, "--max-instances", "1")
	cart := harness.Instance{App: "cart", ID: "1", Addr: nowhere}
	harness.Must(t, server.Eureka().Post(cart).OK())

	padded := strings.Repeat(" ", 1<<20) + cart.JSON(t)
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	fmt.Fprint(zipper, padded)
	harness.Must(t, zipper.Close())
	wordy, second := cart, cart
	wordy.Metadata, second.ID = map[string]string{}, "2"
	for i := range 1001 {
		wordy.Metadata[fmt.Sprint("key", i)] = "value"
	}
	for what, c := range map[string]struct {
		body, header, value string
		status              int
		reason              string
	}{
		"body":      {padded, "Content-Encoding", "identity", 413, "the limit is 1048576 bytes"},
		"inflated":  {zipped.String(), "Content-Encoding", "gzip", 413, "the limit is 1048576 bytes"},
		"nesting":   {`{"instance":{"x":` + strings.Repeat("[", 40) + strings.Repeat("]", 40) + "}}", "Accept", "*/*", 400, "more than 32 levels"},
		"metadata":  {wordy.JSON(t), "Accept", "*/*", 413, "the limit is 1000"},
		"instances": {second.JSON(t), "Accept", "*/*", 507, "max-instances"},
		"headers":   {"", "Cookie", strings.Repeat("x", 80<<10), 431, "Too Large"},
	} {
		reply := harness.Request{
			Method: "POST", URL: server.EurekaURL() + cart.AppPath(), Body: c.body,
			Header: http.Header{"Content-Type": {"application/json"}, c.header: {c.value}},
		}.Send()
		if reply.Status != c.status || !strings.Contains(reply.Body, c.reason) {
			t.Errorf("%s: got %d %q (%v), want %d %q", what, reply.Status, reply.Body, reply.Err, c.status, c.reason)
		}
	}
	expect(t, "a heartbeat afterwards", server.Eureka().Do("PUT", cart.Path(), ""), http.StatusOK)
}

func TestExcessAndSilentConnections(t *testing.T) {
	t.Parallel()
	const limit = 5
	server := harness.StartServer(t, "--max-connections", fmt.Sprint(limit))
	var silent []net.Conn
	for _, addr := range []string{server.EurekaAddr, server.XDSAddr} {
		for range limit {
			conn, err := net.Dial("tcp", addr)
			harness.Must(t, err)
			defer conn.Close()
			silent = append(silent, conn)
		}
	}
	newcomer := harness.Request{URL: server.URL + "/eureka/apps", Client: harness.NewClient(nil)}
	if reply := newcomer.Send(); reply.Status != http.StatusServiceUnavailable || !strings.Contains(reply.Body, "max-connections") {
		t.Errorf("past the limit: got %+v", reply)
	}
	if _, err := subscribe(credential{}.context(t), dial(t, server, nil)); status.Code(err) != codes.Unavailable {
		t.Errorf("past the limit on xDS: got %v", err)
	}

	for _, conn := range silent {
		harness.Must(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
		_, err := io.ReadAll(conn)
		harness.Must(t, err)
	}
	harness.Must(t, newcomer.Send().OK())
	_, err := subscribe(credential{}.context(t), dial(t, server, nil))
	harness.Must(t, err)
}

func TestTheLimitOnConnectionsDoesNotHideTheServersAddress(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	harness.Must(t, harness.Contains(server.Get("/eureka/status").Body, server.EurekaAddr))
}

package sidecar

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestAnAgentsInboundPortEndsWithItsSidecar(t *testing.T) {
	t.Parallel()
	server, port := harness.StartServer(t), strconv.Itoa(harness.FreePort(t))
	listener, err := net.Listen("tcp", "127.0.0.2:"+port)
	harness.Must(t, err)
	service := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, "mutual TLS: %t", r.Header.Get("X-Forwarded-Client-Cert") != "")
	})}}
	service.Start()
	t.Cleanup(service.Close)
	caller := newSidecar(t, "sidecar", server)
	caller.start(t)
	await := func(mutual bool) {
		t.Helper()
		harness.Eventually(t, func() error {
			reply := caller.request("orders", "/").Send()
			return errors.Join(reply.OK(), harness.Contains(reply.Body, fmt.Sprint("mutual TLS: ", mutual)))
		})
	}

	flags := strings.Fields("--app orders --ip 127.0.0.2 --drain 0s --port " + port)
	earlier := newSidecar(t, "sidecar", server, "--app", "orders", "--ip", "127.0.0.2", "--port", port, "--inbound-port", strconv.Itoa(harness.FreePort(t)))
	expectCode(t, earlier.start(t).Stop(), 0)
	inboundPort := strconv.Itoa(harness.FreePort(t))
	agent := newSidecar(t, "agent --sidecar", server, append(flags, "--inbound-port", inboundPort)...).start(t)
	await(true)
	status := server.Get("/api/v1/identity").Body
	if harness.Contains(status, inboundPort) != nil || strings.Contains(status, `"unregistered"`) {
		t.Errorf("the agent's sidecar is listed as: %s", status)
	}
	expectCode(t, agent.Stop(), 0)
	harness.Start(t, harness.Command{Name: "agent", Path: harness.Binary(t), Args: append([]string{"agent", "--server", server.URL}, flags...)})
	await(false)
}

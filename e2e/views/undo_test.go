package views_test

import (
	"io"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/e2e/operate"
)

// The caller fetches from one node and its sidecar reports to the other.
func TestAMoveThatSidecarsFailIsUndone(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"single", "peer", "etcd"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			config := canary(ports{"orders": harness.FreeAddr(t), "faulty": harness.FreeAddr(t)})
			a := harness.NewServer(t).WriteConfig(config)
			nodes := fleet.Fleet{Nodes: []*harness.Server{a}}
			if mode != "single" {
				b := harness.NewServer(t).WriteConfig(config)
				args := []string{"--peer", a.EurekaURL(), "--peer", b.EurekaURL()}
				if mode == "etcd" {
					args, a.DataDir, b.DataDir = []string{"--etcd", harness.StartEtcd(t).URL, "--warm-up=0"}, "", ""
				}
				a.Args, b.Args, nodes.Nodes = args, args, append(nodes.Nodes, b)
			}
			nodes.Start()
			sidecar := harness.StartEnvoy(t, harness.EnvoyOptions{
				XDS:  []string{nodes.Nodes[len(nodes.Nodes)-1].XDSAddr},
				Edit: func(bootstrap harness.Object) { bootstrap["stats_flush_interval"] = "1s" },
			})

			// Clients overlook a 204's Content-Length, and Envoy refuses the reply.
			var mended atomic.Bool
			orders := harness.NewBackend(t, "orders").Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				if mended.Load() {
					return
				}
				if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
					_, _ = io.WriteString(conn, "HTTP/1.1 204 No Content\r\nContent-Length: 2\r\nConnection: close\r\n\r\n")
					conn.Close()
				}
			}))
			faulty := harness.NewBackend(t, "faulty").Serve(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }))
			a.Eureka().Register(harness.Instance{App: "orders", Addr: orders.Addr, Interval: time.Second})
			a.Eureka().Register(harness.Instance{App: "faulty", Addr: faulty.Addr, Interval: time.Second})
			caller := startCaller(t, "canary", a)
			awaitState(t, a, "orders", "moved", "")
			awaitState(t, a, "faulty", "moved", "")

			harness.Eventually(t, func() error {
				caller.call("orders").Send()
				caller.call("faulty").Send()
				return harness.Contains(a.Get("/api/v1/migration").Body, "the move was undone")
			})
			awaitState(t, a, "orders", "refused", "protocol error")
			harness.Eventually(t, func() error { return caller.call("orders").Send().OK() })
			awaitState(t, a, "faulty", "moved", "") // its failures are its own
			a.Restart()
			awaitState(t, a, "orders", "refused", "protocol error")

			mended.Store(true)
			harness.Expect(t, operate.CLI(t, a, "migration", "canary", "orders", "--retry"), 0)
			awaitState(t, a, "orders", "moved", "")
			if mode == "peer" {
				sidecar.Kill()
				harness.Eventually(t, func() error {
					return harness.Contains(a.Get("/api/v1/status").Body, "none is connected from 1 caller: 127.0.0.1")
				})
				harness.Must(t, harness.Contains(operate.CLI(t, a, "status").Stdout, "sidecar gone"))
			}
		})
	}
}

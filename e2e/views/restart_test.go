package views_test

import (
	"testing"

	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

func TestAMoveOutlivesARestart(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"single", "mirror", "etcd"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			port := harness.FreeAddr(t)
			server := harness.NewServer(t).WriteConfig(canary(ports{"orders": port}))
			switch mode {
			case "mirror":
				server.Args = []string{"--mirror", harness.StartServer(t).EurekaURL(), "--mirror-interval", "100ms"}
			case "etcd":
				server.DataDir, server.Args = "", []string{"--etcd", harness.StartEtcd(t).URL, "--warm-up=0"}
			}
			startSidecar(t, server.Start())
			orders := startService(t, harness.NewEureka(t, viewURL(server, "canary")), "orders")
			caller := startCaller(t, "canary", server)
			caller.await("orders", port)
			load := harness.StartLoad(t, caller.call("orders"))

			server.Restart()
			harness.Must(t, caller.refresh())
			harness.Must(t, caller.sees("orders", port))

			// The config is rolled back while the server is down, and the sidecar returns before the caller does.
			caller.pause(true)
			server.Kill()
			server.WriteConfig("{}").Start()
			awaitState(t, server, "orders", "closing", "not fetched since")
			harness.Consistently(t, linger, func() error { return answers(port, "orders") })
			caller.pause(false)
			caller.await("orders", orders.Addr)
			awaitClosed(t, port)
			harness.Must(t, load.Stop().OK())
			caller.assertOnlyDeltas()
		})
	}
}

// The caller fetches from one node and its sidecar follows the other.
func TestAMoveAcrossNodes(t *testing.T) {
	t.Parallel()
	for _, mode := range []string{"peer", "etcd"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			a, b := harness.NewServer(t).WriteConfig(canary(nil)), harness.NewServer(t).WriteConfig(canary(nil))
			args := []string{"--peer", a.EurekaURL(), "--peer", b.EurekaURL()}
			if mode == "etcd" {
				args, a.DataDir, b.DataDir = []string{"--etcd", harness.StartEtcd(t).URL}, "", ""
			}
			a.Args, b.Args = args, args
			nodes := fleet.Fleet{Nodes: []*harness.Server{a, b}}
			nodes.Start()
			startSidecar(t, b)
			orders := startService(t, nodes.Eureka(t, 0), "orders")
			harness.Eventually(t, func() error { return nodes.HaveStatus(orders.Addr, "UP") })
			caller := startCaller(t, "canary", a, b)
			load := harness.StartLoad(t, caller.call("orders"))

			port := harness.FreeAddr(t)
			a.WriteConfig(canary(ports{"orders": port}))
			awaitState(t, b, "orders", "mixed", "does not offer sidecars the port yet")
			harness.Must(t, caller.sees("orders", orders.Addr))
			b.WriteConfig(canary(ports{"orders": port}))
			caller.await("orders", port)
			awaitState(t, a, "orders", "moved", "")

			// A node that is replaced knows only what the others tell it.
			replace := func(node *harness.Server, config string) {
				node.Stop()
				if node.DataDir != "" {
					node.DataDir = t.TempDir()
				}
				node.WriteConfig(config).Start()
			}
			replace(a, canary(ports{"orders": port}))
			harness.Must(t, caller.refresh())
			harness.Must(t, caller.sees("orders", port))
			replace(b, "{}")
			awaitState(t, a, "orders", "mixed", "still gives callers this port")
			harness.Consistently(t, 2*linger, func() error { return answers(port, "orders") })

			a.WriteConfig(canary(nil))
			caller.await("orders", orders.Addr)
			awaitClosed(t, port)
			harness.Must(t, load.Stop().OK())
			caller.assertOnlyDeltas()
		})
	}
}

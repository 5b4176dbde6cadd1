// Package protocol checks the parts of xDS that only a real Envoy can show.
package protocol

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// transport is one of the four ways in which an Envoy can talk to Rollcall.
type transport struct {
	variant  harness.Variant
	separate bool
}

func overEachTransport(t *testing.T, test func(*testing.T, transport)) {
	t.Parallel()
	for _, variant := range harness.Variants {
		for name, separate := range map[string]bool{"ADS": false, "separate": true} {
			t.Run(name+" "+string(variant), func(t *testing.T) {
				t.Parallel()
				test(t, transport{variant, separate})
			})
		}
	}
}

func (tr transport) options(servers ...string) harness.EnvoyOptions {
	options := harness.EnvoyOptions{XDS: servers, Variant: tr.variant, Metadata: harness.Object{}}
	if tr.separate {
		options.Metadata["rollcall.discovery"] = map[harness.Variant]string{harness.SotW: "grpc", harness.Delta: "delta-grpc"}[tr.variant]
		options.Edit = func(bootstrap harness.Object) {
			source := harness.Object{"api_config_source": harness.Dig(bootstrap, "dynamic_resources", "ads_config"), "initial_fetch_timeout": "0s"}
			bootstrap["dynamic_resources"] = harness.Object{"cds_config": source, "lds_config": source}
		}
	}
	return options
}

func statIs(envoy *harness.Envoy, pattern string, want int) error {
	if got := envoy.Stat(pattern); got != want {
		return fmt.Errorf("%s is %d, want %d", pattern, got, want)
	}
	return nil
}

func register(t *testing.T, server *harness.Server, app string, backend *harness.Backend, version string) {
	t.Helper()
	harness.Must(t, server.Eureka().Post(harness.Instance{App: app, Addr: backend.Addr, Metadata: map[string]string{"version": version}}).OK())
}

func waitForOnly(t *testing.T, load *harness.Load, backend string) {
	t.Helper()
	harness.Eventually(t, func() error {
		if got := load.Next(12).ByBackend(); len(got) != 1 || got[backend] == 0 {
			return fmt.Errorf("requests went to %v, want only %s", got, backend)
		}
		return nil
	})
}

func TestPolicyChangesUnderLoadLoseNoRequestAndWaitForNoTimeout(t *testing.T) {
	overEachTransport(t, func(t *testing.T, tr transport) {
		server := harness.NewServer(t).WriteConfig("services: {orders: {timeouts: {connect: 5s}}}").Start()
		register(t, server, "orders", harness.StartBackend(t, "v1"), "v1")
		register(t, server, "orders", harness.StartBackend(t, "v2"), "v2")
		envoy := harness.StartEnvoy(t, tr.options(server.XDSAddr))
		envoy.WaitRoute("orders")
		load := harness.StartLoad(t, envoy.Request("orders", "/"))

		// The cluster changes and its endpoints do not, so Envoy warms it until they are sent again.
		server.WriteConfig("services: {orders: {timeouts: {connect: 6s}}}")
		harness.Eventually(t, func() error { return statIs(envoy, `^cluster_manager\.cluster_modified$`, 1) })
		harness.Eventually(t, func() error { return statIs(envoy, `^cluster_manager\.warming_clusters$`, 0) })

		// Each step adds a cluster, moves the route to it, and removes the one before.
		for _, version := range []string{"v1", "v2", "v1", "v2"} {
			server.WriteConfig(fmt.Sprintf("services: {orders: {subsets: {%[1]s: {version: %[1]s}}, routes: [{to: %[1]s}]}}", version))
			waitForOnly(t, load, version)
		}
		harness.Eventually(t, func() error { return envoy.HasHosts("orders/v1") })
		harness.Must(t, load.Stop().OK())
		harness.Must(t, statIs(envoy, `init_fetch_timeout|assignment_use_cached`, 0))
	})
}

func TestAProxyCatchesUpWithWhatHappenedWhileItWasAway(t *testing.T) {
	overEachTransport(t, func(t *testing.T, tr transport) {
		server := harness.StartServer(t, "--warm-up=0s")
		kept, joined, other := harness.StartBackend(t, "kept"), harness.StartBackend(t, "joined"), harness.StartBackend(t, "other")
		register(t, server, "kept", kept, "")
		register(t, server, "removed", other, "")
		link := harness.StartRelay(t, server.XDSAddr)
		envoy := harness.StartEnvoy(t, tr.options(link.Addr))
		envoy.WaitRoute("removed")
		load := harness.StartLoad(t, envoy.Request("kept", "/"))

		link.Cut()
		server.DataDir = t.TempDir()
		server.Restart()
		register(t, server, "kept", kept, "")
		register(t, server, "kept", joined, "")
		register(t, server, "added", other, "")
		link.Heal()

		envoy.WaitHosts("kept", kept.Addr, joined.Addr)
		envoy.WaitRoute("added")
		harness.Eventually(t, func() error {
			if reply := envoy.Get("removed", "/"); reply.Status != 404 {
				return fmt.Errorf("the removed service answers %d", reply.Status)
			}
			return nil
		})
		harness.Must(t, load.Stop().OK())
		// Versions come from content, so the restart rebuilt nothing.
		harness.Must(t, statIs(envoy, `^cluster_manager\.cluster_modified$|^listener_manager\.listener_modified$`, 0))
	})
}

func TestAProxyFailsOverToAnotherServer(t *testing.T) {
	overEachTransport(t, func(t *testing.T, tr transport) {
		first, second := harness.StartServer(t, "--warm-up=0s"), harness.NewServer(t, "--warm-up=0s")
		a, b := harness.StartBackend(t, "a"), harness.StartBackend(t, "b")
		register(t, first, "orders", a, "")
		link := harness.StartRelay(t, second.XDSAddr)
		link.Cut()
		register(t, second.Start(), "orders", a, "")
		envoy := harness.StartEnvoy(t, tr.options(first.XDSAddr, link.Addr))
		envoy.WaitRoute("orders")
		load := harness.StartLoad(t, envoy.Request("orders", "/"))

		link.Heal()
		if code := first.Stop(); code != 0 {
			t.Errorf("the first server exited with %d", code)
		}
		register(t, second, "orders", b, "")
		envoy.WaitHosts("orders", a.Addr, b.Addr)
		harness.Must(t, load.Stop().OK())
		harness.Must(t, statIs(envoy, `^cluster_manager\.cluster_(modified|removed)$`, 0))
	})
}

func TestARejectionIsReportedOnceAndStopsNothingElse(t *testing.T) {
	overEachTransport(t, func(t *testing.T, tr transport) {
		taken, err := net.Listen("tcp", harness.FreeAddr(t))
		harness.Must(t, err)
		defer taken.Close()
		server := harness.StartServer(t)
		options := tr.options(server.XDSAddr)
		options.Metadata["rollcall.port"] = taken.Addr().(*net.TCPAddr).Port
		envoy := harness.LaunchEnvoy(t, options)
		envoy.ExpectRejections()
		server.WaitLog("Address already in use")

		backend := harness.StartBackend(t, "a")
		register(t, server, "orders", backend, "")
		envoy.WaitHosts("orders", backend.Addr)
		harness.Consistently(t, 300*time.Millisecond, func() error { return statIs(envoy, `lds\.update_rejected$`, 1) })
		if count := strings.Count(server.Log(), "rejected an update"); count != 1 {
			t.Errorf("the rejection was logged %d times", count)
		}
	})
}

func TestAMissingClusterOnDemandIsAnsweredAndFollowed(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}, Metadata: harness.Object{"rollcall.services": "on-demand"}})
	for _, host := range []string{"late", strings.Repeat("long", 500)} {
		// Envoy waits five seconds for a cluster unless it is told that there is none.
		began := time.Now()
		if reply := envoy.Get(host, "/"); reply.Status != 404 || time.Since(began) > 4*time.Second {
			t.Errorf("%.20s got %d after %v, want a 404 at once", host, reply.Status, time.Since(began))
		}
	}
	register(t, server, "late", harness.StartBackend(t, "a"), "")
	envoy.WaitRoute("late")
	harness.Must(t, statIs(envoy, `cds\.update_failure$`, 0))
}

func TestARouteDoesNotWaitForTheCheckOfASuspectThatHangs(t *testing.T) {
	t.Parallel()
	const policy = "services: {orders: {timeouts: {connect: %s}, subsets: {v1: {version: v1}, v2: {version: v2}}, routes: [%s]}}"
	server := harness.NewServer(t).WriteConfig(fmt.Sprintf(policy, "10m", "{path-prefix: /old, to: v2}, {to: v1}")).Start()
	register(t, server, "orders", harness.StartBackend(t, "v1"), "v1")
	register(t, server, "orders", harness.StartBackend(t, "v2"), "v2")
	envoy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: []string{server.XDSAddr}})
	envoy.WaitRoute("orders")

	frozen, err := net.Listen("tcp", harness.FreeAddr(t))
	harness.Must(t, err)
	defer frozen.Close()
	silent := harness.Instance{App: "orders", Addr: frozen.Addr().String(), Interval: time.Second, Duration: 30 * time.Second}
	harness.Must(t, server.Eureka().Post(silent).OK())
	harness.Eventually(t, func() error { return statIs(envoy, `^cluster\.orders\.health_check\.attempt$`, 1) })

	// Every cluster of the service changes, and Envoy acknowledges none until the suspect has been checked again.
	server.WriteConfig(fmt.Sprintf(policy, "11m", "{path-prefix: /old, to: v1}, {to: v2}"))
	harness.Eventually(t, func() error { return harness.Contains(envoy.Get("orders", "/").Backend(), "v2") })
	harness.Eventually(t, func() error { return statIs(envoy, `^cluster\.orders\.health_check\.attempt$`, 2) })
	if envoy.Stat(`^cluster_manager\.warming_clusters$`) == 0 {
		t.Error("the routes changed only once the clusters were warm")
	}
}

func TestAProxyThatRejectsANewClusterGetsAStandIn(t *testing.T) {
	overEachTransport(t, func(t *testing.T, tr transport) {
		server := harness.NewServer(t).WriteConfig(fmt.Sprintf("services: {orders: {tls: {ca-file: %q}}}", t.TempDir()+"/missing.pem")).Start()
		register(t, server, "orders", harness.StartBackend(t, "plain"), "")
		register(t, server, "cart", harness.StartBackend(t, "cart"), "")
		secure := harness.Object{"securePort": harness.Object{"$": 9, "@enabled": "true"}}
		harness.Must(t, server.Eureka().Post(harness.Instance{App: "orders", Addr: "127.0.0.1:9", Fields: secure}).OK())
		envoy := harness.LaunchEnvoy(t, tr.options(server.XDSAddr))
		envoy.ExpectRejections()
		server.WaitLog(`"resources":["orders"]`)
		envoy.WaitReady()
		envoy.WaitRoute("cart")
		envoy.WaitRoute("orders")
	})
}

package traffic

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
)

const shortDoubts = "defaults: {outliers: {eject-for: 2s}}"

func TestOnOneNode(t *testing.T) {
	t.Parallel()
	oneProxysFindingSparesAnother(t, harness.NewServer(t))
}

func TestOnPeers(t *testing.T) {
	t.Parallel()
	a, b := harness.NewServer(t), harness.NewServer(t)
	a.Args, b.Args = []string{"--peer", b.EurekaURL()}, []string{"--peer", a.EurekaURL()}
	oneProxysFindingSparesAnother(t, a, b)
}

func TestOnEtcd(t *testing.T) {
	t.Parallel()
	etcd := harness.StartEtcd(t)
	a, b := harness.NewServer(t, "--etcd", etcd.URL), harness.NewServer(t, "--etcd", etcd.URL)
	a.DataDir, b.DataDir = "", ""
	oneProxysFindingSparesAnother(t, a, b)
}

// oneProxysFindingSparesAnother puts one proxy on the first node, and one that has made no call on the last.
func oneProxysFindingSparesAnother(t *testing.T, nodes ...*harness.Server) {
	for _, node := range nodes {
		node.WriteConfig(shortDoubts)
	}
	fleet.Fleet{Nodes: nodes}.Start()
	first, last := nodes[0], nodes[len(nodes)-1]
	var mended atomic.Bool
	bad := serve(t, first, "orders", "bad", "v1", func(w http.ResponseWriter, r *http.Request) {
		if !mended.Load() {
			fail(w, r)
		}
	})
	all := harness.Addrs(bad, serve(t, first, "orders", "a", "v1", succeed), serve(t, first, "orders", "b", "v1", succeed))
	finder := startProxy(t, "checkout", []string{first.XDSAddr}, harness.ReportingOften)
	spared := startProxy(t, "billing", []string{last.XDSAddr}, harness.ReportingOften)
	finder.WaitHosts("orders", all...)
	spared.WaitHosts("orders", all...)

	// A doubt is short here, so a slow machine may need another.
	degraded := func() bool { return spared.Stat(`^cluster\.orders\.membership_degraded$`) == 1 }
	harness.Within(t, 3*harness.Patience, func() error {
		if finder.Request("orders", "/").Repeat(5); !degraded() {
			return fmt.Errorf("%s is not avoided", bad.Addr)
		}
		calls, scrape := spared.Request("orders", "/").Repeat(30), last.Get("/metrics/traffic").Body
		explained := cli(t, last, "explain", "orders-bad")
		if !degraded() {
			return fmt.Errorf("the doubt of %s ended too soon", bad.Addr)
		}
		harness.Must(t, calls.OK())
		harness.Must(t, harness.Contains(scrape, `rollcall_traffic_suspects{service="orders",treatment="avoided"} 1`))
		harness.Expect(t, explained, 0, "its calls fail while its siblings' succeed", "only if they have no other")
		return nil
	})
	awaitRow(t, last, "by=caller", func(r traffic.Row) bool { return r.Caller == "checkout" && r.Failed.Total() > 0 })

	mended.Store(true)
	harness.Within(t, 3*harness.Patience, func() error {
		if got := spared.Request("orders", "/").Repeat(5).ByBackend(); got["bad"] == 0 {
			return fmt.Errorf("only %v answer", got)
		}
		return nil
	})
	awaitRow(t, first, "by=caller", func(r traffic.Row) bool { return r.Caller == "billing" && r.Succeeded > 0 })

	finder.Kill()
	spared.Kill()
	// One node is enough to remember every caller.
	for _, node := range nodes[:len(nodes)-1] {
		node.Stop()
	}
	harness.Must(t, harness.Contains(cli(t, last, "traffic", "orders", "--callers").Stdout, "checkout", "billing"))
	last.Stop()
	last.Launch().WaitHealthy()
	harness.Eventually(t, func() error {
		return harness.Contains(last.Get("/api/v1/traffic/callers?service=orders").Body, "checkout", "billing")
	})
}

func TestACallerWithOneRequestAtATimeEscapesASlowInstance(t *testing.T) {
	t.Parallel()
	server := harness.StartServer(t)
	// Its siblings must look far quicker even on a busy machine.
	serve(t, server, "orders", "slow", "v1", func(http.ResponseWriter, *http.Request) { time.Sleep(600 * time.Millisecond) })
	serve(t, server, "orders", "a", "v1", succeed)
	serve(t, server, "orders", "b", "v1", succeed)
	sidecar := startProxy(t, "checkout", []string{server.XDSAddr}, harness.ReportingOften)
	harness.Within(t, 3*harness.Patience, func() error {
		if harness.Must(t, sidecar.Request("orders", "/").Repeat(3).OK()); sidecar.Stat(`^cluster\.orders\.membership_degraded$`) == 0 {
			return fmt.Errorf("the slow instance is not avoided")
		}
		return nil
	})
	if got := sidecar.Request("orders", "/").Repeat(30).ByBackend(); got["slow"] > 0 {
		t.Errorf("the calls went to %v", got)
	}
}

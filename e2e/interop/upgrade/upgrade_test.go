//go:build interop

// Package upgrade_test replaces running nodes of the first release with this one, as docs/clustering.md describes.
package upgrade_test

import (
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"testing"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/fleet"
	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const (
	firstRelease = "667773e552188eb0d8681e9a91f26108f2bdcf22"
	lease        = 5 * time.Second
)

// releasedBinary builds the first release from the repository's history.
func releasedBinary(t *testing.T) string {
	dir := harness.Install(t, "rollcall-"+firstRelease[:7], func(dir string) error {
		return errors.Join(
			harness.Exec(harness.Root(t), "git", "archive", "--prefix=source/", "-o", filepath.Join(dir, "source.tar"), firstRelease),
			harness.Exec(dir, "tar", "-xf", "source.tar"),
			harness.Exec(filepath.Join(dir, "source"), "go", "build", "-buildvcs=false", "-ldflags=-w", "-o", "../rollcall", "./cmd/rollcall"),
			harness.Exec(dir, "rm", "-r", "source", "source.tar"))
	})
	return filepath.Join(dir, "rollcall")
}

func releasedNodes(t *testing.T) (f fleet.Fleet) {
	for range 3 {
		node := harness.NewServer(t)
		node.Command.Path = releasedBinary(t)
		f.Nodes = append(f.Nodes, node)
	}
	return f
}

func TestPeersAreUpgradedOneByOne(t *testing.T) {
	t.Parallel()
	f := releasedNodes(t)
	for _, from := range f.Nodes {
		for _, to := range f.Nodes {
			from.Args = append(from.Args, "--peer", to.EurekaURL())
		}
	}
	upgrade(t, f, func() {})
}

func TestAnEtcdFleetIsUpgradedOneByOne(t *testing.T) {
	t.Parallel()
	f, etcd := releasedNodes(t), harness.StartEtcd(t)
	for _, node := range f.Nodes {
		node.DataDir, node.Args = "", append(node.Args, "--etcd", etcd.URL)
	}
	began, before := time.Now(), etcd.Metric("etcd_mvcc_put_total")
	upgrade(t, f, func() {
		// Each node reports twice a second. Two releases that disagreed on a value would rewrite it without pause.
		if puts, limit := etcd.Metric("etcd_mvcc_put_total")-before, 6*time.Since(began).Seconds()+300; puts > limit {
			t.Fatalf("etcd has taken %v writes, want at most %.0f", puts, limit)
		}
	})
}

// upgrade keeps calls going through Envoy, and makes every kind of write on every node at each stage.
func upgrade(t *testing.T, f fleet.Fleet, checkStage func()) {
	f.Start()
	brief := func(app, addr string) harness.Instance {
		return harness.Instance{App: app, Addr: addr, Interval: time.Second, Duration: lease}
	}
	await := func(id, status string) {
		t.Helper()
		harness.Eventually(t, func() error { return f.HaveStatus(id, status) })
	}
	var servers, addrs []string
	var alive []*harness.Lease
	for i, node := range f.Nodes {
		backend := harness.StartBackend(t, fmt.Sprint("orders-", i))
		servers, addrs, alive = append(servers, node.XDSAddr), append(addrs, backend.Addr), append(alive, f.Eureka(t, i).Register(brief("orders", backend.Addr)))
	}
	drained := f.Eureka(t, 0).Register(brief("orders", harness.StartBackend(t, "drained").Addr))
	drained.Override("OUT_OF_SERVICE")
	harness.Must(t, f.Eureka(t, 0).Do(http.MethodPut, drained.Path()+"/metadata?owner=ops", "").OK())
	await(drained.ID, "OUT_OF_SERVICE")

	var loads []*harness.Load
	for _, variant := range harness.Variants {
		proxy := harness.StartEnvoy(t, harness.EnvoyOptions{XDS: servers, Variant: variant})
		proxy.WaitHosts("orders", addrs...)
		proxy.WaitRoute("orders")
		loads = append(loads, harness.StartLoad(t, proxy.Request("orders", "/")))
	}

	for _, node := range f.Nodes {
		node.Stop()
		node.Command.Path = harness.Binary(t)
		node.Start()
		harness.Must(t, f.HaveStatus(drained.ID, "OUT_OF_SERVICE"))

		var dead []*harness.Lease
		for i := range f.Nodes {
			probe, next := f.Eureka(t, i).Register(brief("probe", harness.FreeAddr(t))), f.Nodes[(i+1)%len(f.Nodes)].Eureka()
			await(probe.ID, "UP")
			harness.Must(t, next.Do(http.MethodPut, probe.Path()+"/status?value=OUT_OF_SERVICE", "").OK())
			await(probe.ID, "OUT_OF_SERVICE")
			probe.Cancel()
			await(probe.ID, harness.Absent)
			dead = append(dead, f.Eureka(t, i).Register(brief("dead", harness.FreeAddr(t))))
			await(dead[i].ID, "UP")
			dead[i].Pause()
		}
		for _, d := range dead {
			await(d.ID, harness.Absent)
		}
		checkStage()
	}

	for _, load := range loads {
		load.Next(20)
		calls := load.Stop()
		if harness.Must(t, calls.OK()); calls.ByBackend()["drained"] > 0 {
			t.Errorf("the drained instance took calls: %v", calls.ByBackend())
		}
		t.Logf("%d calls, none failed", len(calls))
	}
	harness.WantNoLeaseLost(t, append(alive, drained)...)
	for _, node := range f.Nodes {
		if listed, err := node.Eureka().Instances(); err != nil || listed[drained.ID].Metadata["owner"] != "ops" {
			t.Errorf("the edited metadata is %v (%v)", listed[drained.ID].Metadata, err)
		}
	}

	// A drain from before the upgrade now outlasts its lease.
	drained.Pause()
	await(drained.ID, harness.Absent)
	drained.Resume()
	await(drained.ID, "OUT_OF_SERVICE")
}

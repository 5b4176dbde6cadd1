package traffic_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// fleet is some nodes that share one registry, in which orders has an instance at 10.0.0.N:80 for each version given.
type fleet struct {
	t        *testing.T
	nodes    []*node
	watchers []func(workload.Change)
	// turn spreads reports over the nodes, as Envoy does.
	turn         int
	stopCatalogs func()
}

type node struct {
	*traffic.Traffic
	catalog *catalog.Catalog
	cluster atomic.Pointer[cluster.Cluster]
	stop    func()
	down    atomic.Bool
}

func newFleet(t *testing.T, size int, orders string, versions ...string) *fleet {
	f := &fleet{t: t, nodes: make([]*node, size)}
	var file policy.File
	if err := yaml.Unmarshal([]byte("services: {orders: {"+orders+"}}"), &file); err != nil {
		t.Fatal(err)
	}
	p, _ := policy.Combine(file) // one file has no conflicts
	var ctx context.Context
	ctx, f.stopCatalogs = context.WithCancel(t.Context())
	for i := range size {
		f.nodes[i] = &node{catalog: catalog.New(catalog.Options{Policy: p}, f)}
		go f.nodes[i].catalog.Run(ctx)
	}
	for i := range size {
		f.start(i)
	}
	for i, version := range versions {
		key := workload.Key{App: "ORDERS", ID: fmt.Sprint(i + 1)}
		f.change(key, &workload.Workload{
			Key: key, Services: []string{"orders"}, Address: addr(i + 1).Addr().String(), Port: 80, Up: true,
			Labels: workload.LabelsOf(map[string]string{"version": version}),
		})
	}
	return f
}

// start starts a node's traffic with nothing counted.
func (f *fleet) start(i int) {
	n := f.nodes[i]
	if n.stop != nil {
		n.stop()
		synctest.Wait()
	}
	members := cluster.New(cluster.Options{Name: fmt.Sprint("node", i), Key: "key", Transport: f, Backend: func() (status registry.BackendStatus) {
		for other := range f.nodes {
			if other != i {
				status.Members = append(status.Members, registry.Member{Name: fmt.Sprint("node", other), URL: fmt.Sprintf("http://%d", other), Key: "key"})
			}
		}
		return status
	}})
	n.Traffic = traffic.New(traffic.Options{Mesh: n.catalog, Cluster: members, Coverage: func() traffic.Coverage { return traffic.Coverage{} }, Log: zap.NewNop()})
	n.cluster.Store(members)
	var ctx context.Context
	ctx, n.stop = context.WithCancel(f.t.Context())
	go n.Run(ctx)
}

func (f *fleet) RoundTrip(r *http.Request) (*http.Response, error) {
	n := f.nodes[r.URL.Host[0]-'0']
	if n.down.Load() {
		return nil, errors.New("it is down")
	}
	reply := httptest.NewRecorder()
	n.cluster.Load().ServeHTTP(reply, r)
	return reply.Result(), nil
}

func (f *fleet) Watch(changed func(workload.Change)) func() {
	f.watchers = append(f.watchers, changed)
	return func() {}
}

func (f *fleet) Challenge(_, _ workload.Key) {}

func (f *fleet) change(key workload.Key, to *workload.Workload) {
	for _, changed := range f.watchers {
		changed(workload.Change{Key: key, Workload: to, At: time.Now()})
	}
	synctest.Wait()
}

func (f *fleet) cancel(instance int) {
	f.change(workload.Key{App: "ORDERS", ID: fmt.Sprint(instance)}, nil)
}

func addr(instance int) netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{10, 0, 0, byte(instance)}), 80)
}

func sample(name string, instance, status int, flags string, count uint64) snapshot.Sample {
	return snapshot.Sample{Name: name, Count: count, Fields: snapshot.Outcome{Cluster: "orders", Endpoint: addr(instance), Status: status, Flags: flags}.Fields()}
}

func answered(instance int, count uint64, in time.Duration) []snapshot.Sample {
	s := sample(snapshot.AttemptStat, instance, 200, "", count)
	bucket, _ := slices.BinarySearch(traffic.Bounds[:], in)
	s.Buckets[bucket], s.Time = count, time.Duration(count)*in
	return []snapshot.Sample{s}
}

// ok is 20 quick calls to each instance.
func ok(instances ...int) (samples []snapshot.Sample) {
	for _, instance := range instances {
		samples = append(samples, answered(instance, 20, 4*time.Millisecond)...)
	}
	return samples
}

func failed(instance int, count uint64) []snapshot.Sample {
	return append(retried(instance, count), sample(snapshot.CallStat, instance, 500, "", count))
}

func retried(instance int, count uint64) []snapshot.Sample {
	return []snapshot.Sample{sample(snapshot.AttemptStat, instance, 500, "", count)}
}

func (f *fleet) report(proxy string, samples ...[]snapshot.Sample) {
	for f.turn++; f.nodes[f.turn%len(f.nodes)].down.Load(); {
		f.turn++
	}
	f.nodes[f.turn%len(f.nodes)].Record(traffic.Sender{Node: proxy, Caller: proxy}, slices.Concat(samples...))
}

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// rounds has the proxies report so many times.
func rounds(n int, report func()) {
	for range n {
		report()
		pass(snapshot.ReportInterval)
	}
}

// wantSuspects takes a list like "1 failing, 3 slow".
func (f *fleet) wantSuspects(want string) {
	f.t.Helper()
	names := map[snapshot.Suspicion]string{snapshot.Unreachable: "unreachable", snapshot.Unanswering: "hung", snapshot.Failing: "failing", snapshot.Slow: "slow"}
	for i, n := range f.nodes {
		var got []string
		for _, suspect := range n.catalog.Suspects() {
			got = append(got, suspect.Instance.ID+" "+names[suspect.Suspicion])
		}
		if slices.Sort(got); strings.Join(got, ", ") != want {
			f.t.Fatalf("node %d suspects %q, want %q", i, got, want)
		}
	}
}

func (f *fleet) rows(by traffic.Grouping) []traffic.Row {
	f.t.Helper()
	table, err := f.nodes[0].Table(f.t.Context(), traffic.Query{By: by, Service: "Orders"})
	if err != nil {
		f.t.Fatal(err)
	}
	return table.Rows
}

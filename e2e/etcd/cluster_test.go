// Package etcd_test runs fleets of the built binary on a real etcd, and breaks both.
//
// It covers each row of the failure table in docs/etcd.md, TLS, authentication, prefixes, compaction, request limits,
// and the scenarios of e2e/fleet. The first run builds etcd from its Go module.
package etcd_test

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Short leases, with room for a busy machine to delay a heartbeat.
const (
	interval = time.Second
	duration = 5 * time.Second
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so more can run at once than there are cores.
	if err := flag.Set("test.parallel", "6"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// node is a server whose every link can be broken.
type node struct {
	*harness.Server
	toEtcd []*harness.Relay
	// fromOthers carries other nodes' direct calls.
	fromOthers *harness.Relay
}

// newNode does not start it. Self-preservation is off, so that it cannot hide a false eviction.
func newNode(t harness.T, members []*harness.Etcd, flags ...string) *node {
	n := &node{Server: harness.NewServer(t, append([]string{"--self-preservation=false"}, flags...)...)}
	n.DataDir, n.fromOthers = "", harness.StartRelay(t, n.EurekaAddr)
	n.Args = append(n.Args, "--advertise-url", "http://"+n.fromOthers.Addr)
	for _, member := range members {
		relay := harness.StartRelay(t, member.Addr)
		n.toEtcd, n.Args = append(n.toEtcd, relay), append(n.Args, "--etcd", strings.Replace(member.URL, member.Addr, relay.Addr, 1))
	}
	return n
}

func (n *node) links(change func(*harness.Relay)) {
	for _, relay := range n.toEtcd {
		change(relay)
	}
}

// loseEtcd returns once the node knows.
func (n *node) loseEtcd() {
	n.links((*harness.Relay).Cut)
	n.awaitInStep(false)
}

func (n *node) heal() {
	n.links((*harness.Relay).Heal)
	n.fromOthers.Heal()
}

type view struct {
	Problem string
	Members []struct{ URL, Problem string }
}

func (n *node) view() (view, error) {
	var status struct{ Cluster view }
	err := n.Get("/api/v1/status").JSON(&status)
	return status.Cluster, err
}

func (n *node) awaitInStep(want bool) {
	n.Await(harness.Patience, func() error {
		v, err := n.view()
		if err == nil && (v.Problem == "") != want {
			return fmt.Errorf("the node's problem is %q", v.Problem)
		}
		return err
	})
}

// cluster is etcd and the nodes on it.
type cluster struct {
	t     harness.T
	etcd  []*harness.Etcd
	nodes []*node
}

func startEtcd(t harness.T, size int, flags ...string) *cluster {
	c := &cluster{t: t, etcd: harness.NewEtcdCluster(t, size, flags...)}
	for _, member := range c.etcd {
		member.Launch()
	}
	for _, member := range c.etcd {
		member.WaitReady()
	}
	return c
}

// startCluster starts nodes on an etcd of one.
func startCluster(t *testing.T, nodes int, flags ...string) *cluster {
	t.Parallel()
	return startEtcd(t, 1).add(nodes, flags...)
}

// add starts nodes, and waits until they are ready.
func (c *cluster) add(count int, flags ...string) *cluster {
	for range count {
		n := newNode(c.t, c.etcd, flags...)
		n.Launch()
		c.nodes = append(c.nodes, n)
	}
	for _, n := range c.nodes[len(c.nodes)-count:] {
		n.WaitReady()
	}
	return c
}

// balancer sends each request to the next node, and retries nothing.
func (c *cluster) balancer() *harness.Eureka {
	var turn atomic.Int64
	nodes := slices.Clone(c.nodes)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Transport: harness.NewClient(nil).Transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", nodes[int(turn.Add(1))%len(nodes)].EurekaAddr
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
	})
	c.t.Cleanup(proxy.Close)
	return harness.NewEureka(c.t, proxy.URL+"/eureka/")
}

// client reaches etcd directly.
func (c *cluster) client() *clientv3.Client {
	return dial(c.t, clientv3.Config{Endpoints: []string{c.etcd[0].URL}})
}

func dial(t harness.T, config clientv3.Config) *clientv3.Client {
	config.Logger = zap.NewNop()
	client, err := clientv3.New(config)
	harness.Must(t, err)
	t.Cleanup(func() { _ = client.Close() })
	return client
}

// statuses is what a node should list, by instance id.
type statuses map[string]string

func (want statuses) on(nodes ...*node) func() error {
	return func() error {
		var errs []error
		for _, n := range nodes {
			listed, err := n.Eureka().Instances()
			got := statuses{}
			for id, instance := range listed {
				got[id] = instance.Status
			}
			if err == nil && !maps.Equal(got, want) {
				err = fmt.Errorf("%s lists %d instances, want %d:\n got %.600s\nwant %.600s",
					n.URL, len(got), len(want), fmt.Sprint(got), fmt.Sprint(want))
			}
			errs = append(errs, err)
		}
		return errors.Join(errs...)
	}
}

func allUp(leases ...*harness.Lease) statuses {
	want := statuses{}
	for _, lease := range leases {
		want[lease.ID] = "UP"
	}
	return want
}

// lasting is an instance that needs no heartbeat within a test. Nothing dials its address.
func lasting(id string) harness.Instance {
	return harness.Instance{App: "orders", ID: id, Addr: "127.0.0.1:1", Duration: time.Hour}
}

func brief(id string) harness.Instance {
	instance := lasting(id)
	instance.Interval, instance.Duration = interval, duration
	return instance
}

func registerBrief(eureka *harness.Eureka, name string, count int) []*harness.Lease {
	var leases []*harness.Lease
	for i := range count {
		leases = append(leases, eureka.Register(brief(fmt.Sprint(name, "-", i))))
	}
	return leases
}

func wantStatus(t *testing.T, what string, reply harness.Reply, status int) {
	t.Helper()
	if err := reply.HasStatus(status); err != nil {
		t.Fatalf("%s: %v", what, err)
	}
}

func drain(eureka *harness.Eureka, instance harness.Instance) harness.Reply {
	return eureka.Do(http.MethodPut, instance.Path()+"/status?value=OUT_OF_SERVICE", "")
}

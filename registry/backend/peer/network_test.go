package peer_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/backend/peer"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

// network joins nodes in memory, under synctest's clock. Its addresses are never dialled.
type network struct {
	t     *testing.T
	nodes []*node

	mu       sync.Mutex
	handlers map[string]http.Handler
	cut      map[[2]string]bool
}

type node struct {
	*registry.Registry
	ip      string
	gate    *readiness.Gate
	cluster *peer.Cluster
	handler http.Handler
	stop    func()
	// stopClock and startClock bracket a time that the registry takes for a freeze.
	stopClock, startClock func()
}

var fromClient = registry.Origin{Source: registry.FromClient, Addr: "192.0.2.200"}

// withNetwork runs a test on nodes that have not been started.
func withNetwork(t *testing.T, size int, test func(*testing.T, *network)) {
	synctest.Test(t, func(t *testing.T) {
		n := &network{t: t, handlers: map[string]http.Handler{}, cut: map[[2]string]bool{}}
		for i := range size {
			n.nodes = append(n.nodes, &node{ip: fmt.Sprint("192.0.2.", i+1), stop: func() {}})
		}
		t.Cleanup(func() {
			for _, node := range n.nodes {
				node.stop()
			}
		})
		test(t, n)
	})
}

func withCluster(t *testing.T, size int, test func(*testing.T, *network)) {
	withNetwork(t, size, func(t *testing.T, n *network) {
		for _, node := range n.nodes {
			n.start(node, nil, 0)
		}
		pass(time.Second)
		test(t, n)
	})
}

func (n *network) start(node *node, stored []registry.State, downtime time.Duration) {
	var urls []string
	for _, other := range n.nodes {
		urls = append(urls, "http://"+other.ip)
	}
	peers, err := client.NewAll(urls, transport{n, node.ip})
	must(n.t, err)
	reg := registry.New(registry.Options{Shared: true, TombstoneTTL: peer.TombstoneTTL})
	for _, state := range stored {
		if !state.Lapsed {
			state.Liveness = registry.Liveness{Assumed: true}
		}
		state.Ago += downtime
		must(n.t, reg.Adopt(state, registry.Origin{Source: registry.FromStore}))
	}
	cluster := peer.New(peer.Options{Peers: peers, Unregistered: func(i *registry.Instance) bool { return i.ID == "pod" }})
	node.Registry, node.gate, node.cluster = reg, new(readiness.Gate), cluster
	node.handler = eureka.NewHandler(eureka.Options{Registry: reg, Gate: node.gate, Replication: cluster.Serve})
	cluster.Attach(peer.Local{Registry: reg, Gate: node.gate, Downtime: downtime})
	n.serve(node, node.handler)

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	node.startClock = func() {
		ticking, stop := context.WithCancel(ctx)
		node.stopClock = stop
		running.Go(func() { reg.Run(ticking) })
	}
	node.startClock()
	running.Go(func() { cluster.Run(ctx) })
	node.stop = func() {
		cancel()
		running.Wait()
		n.serve(node, nil)
	}
}

// kill stops a node with no last word, and returns what its store would hold.
func (n *network) kill(node *node) []registry.State {
	n.serve(node, nil)
	node.stop()
	return node.States()
}

func (n *network) serve(node *node, handler http.Handler) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.handlers[node.ip] = handler
}

func (n *network) setCut(a, b *node, cut bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.cut[[2]string{a.ip, b.ip}], n.cut[[2]string{b.ip, a.ip}] = cut, cut
}

type transport struct {
	*network
	from string
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	t.mu.Lock()
	handler, down := t.handlers[r.URL.Host], t.handlers[t.from] == nil || t.cut[[2]string{t.from, r.URL.Host}]
	t.mu.Unlock()
	if handler == nil || down {
		return nil, errors.New("unreachable")
	}
	if trace := httptrace.ContextClientTrace(r.Context()); trace != nil {
		trace.GotConn(httptrace.GotConnInfo{Conn: connTo{ip: r.URL.Host}})
	}
	received, recorder := r.Clone(r.Context()), httptest.NewRecorder()
	received.RemoteAddr = t.from + ":1"
	handler.ServeHTTP(recorder, received)
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

type connTo struct {
	net.Conn
	ip string
}

func (c connTo) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(c.ip)} }

func instance(id string) *registry.Instance {
	return &registry.Instance{
		Key: registry.NewKey("cart", id), HostName: "127.0.0.1", IPAddr: "127.0.0.1", Status: registry.Up,
		DataCenter: registry.DataCenter{Name: "MyOwn"}, LastDirty: time.Now().UnixMilli(),
	}
}

func (n *node) register(t *testing.T, id string) registry.Key {
	t.Helper()
	sent := instance(id)
	must(t, n.Register(t.Context(), sent, "", fromClient))
	pass(time.Millisecond)
	return sent.Key
}

func (n *node) drain(t *testing.T, key registry.Key) {
	t.Helper()
	must(t, n.SetOverride(t.Context(), key, registry.OutOfService, fromClient))
	pass(time.Millisecond)
}

// renewFor sends heartbeats at Eureka's default interval.
func (n *node) renewFor(period time.Duration, keys ...registry.Key) {
	for end := time.Now().Add(period); time.Now().Before(end); pass(registry.DefaultRenewalInterval) {
		for _, key := range keys {
			n.Renew(key, fromClient)
		}
	}
}

const absent registry.Status = ""

func expect(t *testing.T, key registry.Key, want registry.Status, nodes ...*node) {
	t.Helper()
	for _, node := range nodes {
		got := absent
		if entry := node.Get(key); entry != nil {
			got = entry.Status
		}
		if got != want {
			t.Fatalf("%s shows %s as %q, want %q", node.ip, key, got, want)
		}
	}
}

func pass(period time.Duration) {
	time.Sleep(period)
	synctest.Wait()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

package simulation

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing/synctest"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/backend/etcd"
	"github.com/rollcall-mesh/rollcall/registry/backend/peer"
	"github.com/rollcall-mesh/rollcall/registry/backend/store"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

// node is a registry and its real backend, wired as the server wires them.
type node struct {
	*registry.Registry
	host    int
	dir     string
	skew    time.Duration
	backend registry.Backend
	gate    *readiness.Gate
	// stop is nil while the node is down.
	stop func()
	// hidden keeps clients and operators away from it.
	hidden bool
}

func (n *node) reachable() bool { return n.stop != nil && !n.hidden }

func (n *node) inSync() bool {
	return n.stop != nil && n.gate.Ready() && n.backend.Status().Problem == ""
}

func (w *world) start(n *node) { w.startWith(n, new(readiness.Gate)) }

func (w *world) startWith(n *node, gate *readiness.Gate) {
	w.note("node %d starts", n.host)
	var handler func() http.Handler
	n.backend, handler = w.openBackend(n)
	options := registry.Options{Now: func() time.Time { return time.Now().Add(n.skew) }}
	n.backend.Configure(&options)
	n.Registry, n.gate = registry.New(options), gate
	n.backend.Attach(n.Registry, n.gate)
	serving := handler()
	w.network.change(func() { w.network.handlers[n.host], w.network.down[n.host] = serving, false })

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { n.Run(ctx) })
	running.Go(func() {
		if err := n.backend.Run(ctx); err != nil {
			w.t.Error(err)
		}
	})
	n.stop = func() {
		cancel()
		running.Wait()
		w.network.change(func() { w.network.down[n.host] = true })
		_ = n.backend.Close() // the model knows which writes a node could not hand over
		n.stop = nil
	}
}

func (w *world) openBackend(n *node) (registry.Backend, func() http.Handler) {
	if w.mode == onEtcd {
		fleet, err := etcd.New(etcd.Options{
			Connection: etcd.Connection{InProcess: etcdClient{etcd: w.etcd, network: w.network, from: n.host}.open},
			URL:        "http://" + addressOf(n.host), Transport: transport{w.network, n.host},
		})
		w.must(err)
		return &etcd.Backend{Fleet: fleet}, func() http.Handler { return http.HandlerFunc(fleet.ServeHeartbeats) }
	}
	opened, err := store.Open(n.dir, store.Options{})
	w.must(err)
	if w.mode == single {
		return store.Backend{Store: opened}, http.NotFoundHandler
	}
	var urls []string
	for _, other := range w.nodes {
		urls = append(urls, "http://"+addressOf(other.host))
	}
	peers, err := client.NewAll(urls, transport{w.network, n.host})
	w.must(err)
	cluster := peer.New(peer.Options{Peers: peers})
	return cluster.Over(store.Backend{Store: opened}), func() http.Handler {
		return eureka.NewHandler(eureka.Options{Registry: n.Registry, Gate: n.gate, Replication: cluster.Serve})
	}
}

// crash stops a node with no last word to the others, and leaves its file as it was at this moment.
func (w *world) crash(n *node) {
	w.note("node %d crashes", n.host)
	w.network.change(func() { w.network.down[n.host] = true })
	w.forgetMemoryOf(n)
	if w.mode == onEtcd {
		n.stop()
		return
	}
	synctest.Wait()
	path := filepath.Join(n.dir, store.FileName)
	crashed, err := os.ReadFile(path)
	w.must(err)
	n.stop()
	w.must(os.WriteFile(path, crashed, 0o600))
}

package load

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Mesh is the shape of a fleet of proxies.
type Mesh struct {
	// Each of Proxies watches the endpoints of Each services.
	Proxies, Each int
	Variant       harness.Variant
	// Clusters subscribes to every cluster too.
	Clusters bool
	// ListExtensions starts each stream as Envoy does, with all that it was built with, in place of a short node.
	ListExtensions bool
}

// Proxies is a fleet of proxies, each with a connection of its own.
type Proxies struct {
	Mesh
	t        harness.T
	proxies  []*proxy
	services map[string]*service
	running  sync.WaitGroup

	// mu guards conns, which is nil once they have been closed, and moves.
	mu    sync.Mutex
	conns []net.Conn
	moves map[string][]string

	unfilled, clusters atomic.Int64
}

// NewProxies deals the services out evenly and at random. It connects nothing.
func NewProxies(t harness.T, mesh Mesh, services []string) *Proxies {
	f := &Proxies{Mesh: mesh, t: t, services: map[string]*service{}, moves: map[string][]string{}}
	for _, name := range services {
		f.services[name] = &service{}
	}
	random := rand.New(rand.NewPCG(3, 4))
	var deck []string
	for i := range mesh.Proxies {
		if len(deck) < mesh.Each {
			deck = slices.Clone(services)
			random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		}
		p := &proxy{fleet: f, id: fmt.Sprint("proxy-", i), names: deck[:mesh.Each], watches: map[string]*watch{}, buffers: newBuffers()}
		for _, name := range p.names {
			s := f.services[name]
			p.watches[name] = &watch{service: s, index: len(s.watches)}
			s.watches = append(s.watches, p.watches[name])
		}
		f.proxies, deck = append(f.proxies, p), deck[mesh.Each:]
	}
	t.Cleanup(f.Disconnect)
	return f
}

// Connect connects every proxy at once, holding nothing, and returns when each has all its services.
func (f *Proxies) Connect(addrs ...string) {
	f.unfilled.Store(int64(f.Proxies * f.Each))
	f.conns = make([]net.Conn, f.Proxies)
	for _, p := range f.proxies {
		for _, w := range p.watches {
			w.held = nil
		}
	}
	for i, p := range f.proxies {
		f.running.Go(func() {
			addr := addrs[i%len(addrs)]
			err := f.serve(i, addr)
			f.mu.Lock()
			others := f.moves[addr]
			f.mu.Unlock()
			if len(others) > 0 && !errors.Is(err, net.ErrClosed) {
				err = f.serve(i, others[i/len(addrs)%len(others)])
			}
			if !errors.Is(err, net.ErrClosed) {
				f.t.Errorf("%s: %v", p.id, err)
			}
		})
	}
	Poll(f.t, time.Millisecond, "every proxy to have its services", func() bool { return f.unfilled.Load() == 0 })
}

// serve runs one proxy until its connection fails.
func (f *Proxies) serve(i int, addr string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	f.mu.Lock()
	wanted := f.conns != nil
	if wanted {
		f.conns[i] = conn
	}
	f.mu.Unlock()
	if !wanted {
		return net.ErrClosed
	}
	return f.proxies[i].run(conn)
}

// FailOver has the proxies that lose one server go to others at once, and ask for everything again.
func (f *Proxies) FailOver(from string, to ...string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.moves[from] = to
}

// Disconnect closes every connection.
func (f *Proxies) Disconnect() {
	f.mu.Lock()
	conns := f.conns
	f.conns = nil
	f.mu.Unlock()
	for _, conn := range conns {
		if conn != nil {
			// A reset leaves no port in TIME_WAIT. Thousands of those would slow the dials that follow.
			_ = conn.(*net.TCPConn).SetLinger(0) // fails only if it is closed already
			conn.Close()
		}
	}
	f.running.Wait()
}

// ClustersReceived counts the clusters that all the proxies have been sent so far.
func (f *Proxies) ClustersReceived() int { return int(f.clusters.Load()) }

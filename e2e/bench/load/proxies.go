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
	conns    []net.Conn
	running  sync.WaitGroup

	unfilled, clusters atomic.Int64
}

// NewProxies deals the services out evenly and at random. It connects nothing.
func NewProxies(t harness.T, mesh Mesh, services []string) *Proxies {
	f := &Proxies{Mesh: mesh, t: t, services: map[string]*service{}}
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
	var dialled sync.WaitGroup
	dialled.Add(f.Proxies)
	for _, p := range f.proxies {
		for _, w := range p.watches {
			w.held = nil
		}
	}
	for i, p := range f.proxies {
		f.running.Go(func() {
			conn, err := net.Dial("tcp", addrs[i%len(addrs)])
			f.conns[i] = conn
			dialled.Done()
			if err == nil {
				err = p.run(conn)
			}
			if !errors.Is(err, net.ErrClosed) {
				f.t.Errorf("%s: %v", p.id, err)
			}
		})
	}
	dialled.Wait()
	Poll(f.t, time.Millisecond, "every proxy to have its services", func() bool { return f.unfilled.Load() == 0 })
}

// Disconnect closes every connection.
func (f *Proxies) Disconnect() {
	for _, conn := range f.conns {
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

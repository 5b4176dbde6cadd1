package load

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unique"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Mesh is the shape of a fleet of proxies.
type Mesh struct {
	// Each of Proxies watches the endpoints of Each services.
	Proxies, Each int
	Variant       harness.Variant
	// Clusters subscribes to every cluster too.
	Clusters bool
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

type service struct {
	mu       sync.Mutex
	watches  []*watch
	awaiting []*Arrival
}

type watch struct {
	*service
	index int
	// held is shared by the proxies that have the same assignment.
	held unique.Handle[string]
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
		p := &proxy{fleet: f, id: fmt.Sprint("proxy-", i), names: deck[:mesh.Each], watches: map[string]*watch{}}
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
			w.held = unique.Handle[string]{}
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
			conn.Close()
		}
	}
	f.running.Wait()
}

// ClustersReceived counts the clusters that all the proxies have been sent so far.
func (f *Proxies) ClustersReceived() int { return int(f.clusters.Load()) }

// Arrival is a change on its way to the proxies.
type Arrival struct {
	t       harness.T
	change  Change
	address []byte
	reached []bool
	left    int
	at      chan time.Time
}

// Expect must be called before the change is made.
func (f *Proxies) Expect(change Change) *Arrival {
	const addressField = 2 // of a SocketAddress
	s := f.services[change.Service]
	a := &Arrival{
		t: f.t, change: change, reached: make([]bool, len(s.watches)), left: len(s.watches), at: make(chan time.Time, 1),
		address: protowire.AppendString(protowire.AppendTag(nil, addressField, protowire.BytesType), change.IP),
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.awaiting = append(s.awaiting, a)
	return a
}

// Wait returns when the change reached the last proxy that watches its service.
func (a *Arrival) Wait() (at time.Time) {
	select {
	case at = <-a.at:
	case <-time.After(harness.Patience):
		a.t.Fatalf("a change to %s did not reach every proxy", a.change.ID)
	}
	return at
}

func (w *watch) hold(assignment []byte) (first bool) {
	held := unique.Make(string(assignment))
	w.mu.Lock()
	defer w.mu.Unlock()
	first, w.held = w.held == unique.Handle[string]{}, held
	w.awaiting = slices.DeleteFunc(w.awaiting, func(a *Arrival) bool {
		if !a.reached[w.index] && bytes.Contains(assignment, a.address) != a.change.Cancel {
			a.reached[w.index] = true
			if a.left--; a.left == 0 {
				a.at <- time.Now()
			}
		}
		return a.left == 0
	})
	return first
}

// Hold returns nil if every proxy has exactly these instances of each of its services.
func (f *Proxies) Hold(instances []Instance) error {
	want := map[string][]string{}
	for _, instance := range instances {
		want[instance.Service] = append(want[instance.Service], instance.IP)
	}
	for name, s := range f.services {
		slices.Sort(want[name])
		for held := range s.distinct() {
			if got, err := addressesIn(held.Value()); err != nil || !slices.Equal(got, want[name]) {
				return errors.Join(err, fmt.Errorf("a proxy has the wrong endpoints of %s: %d, for %d instances", name, len(got), len(want[name])))
			}
		}
	}
	return nil
}

func (s *service) distinct() map[unique.Handle[string]]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	distinct := map[unique.Handle[string]]bool{}
	for _, w := range s.watches {
		distinct[w.held] = true
	}
	return distinct
}

func addressesIn(encoded string) (addresses []string, err error) {
	var assignment endpointv3.ClusterLoadAssignment
	err = proto.Unmarshal([]byte(encoded), &assignment)
	for _, locality := range assignment.Endpoints {
		for _, endpoint := range locality.LbEndpoints {
			addresses = append(addresses, endpoint.GetEndpoint().GetAddress().GetSocketAddress().GetAddress())
		}
	}
	slices.Sort(addresses)
	return addresses, err
}

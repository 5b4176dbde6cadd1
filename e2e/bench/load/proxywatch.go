package load

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// service is what the proxies hold of one service, and the changes that they are yet to see.
type service struct {
	mu       sync.Mutex
	watches  []*watch
	awaiting []*Arrival
	// recent lets the proxies that are sent the same assignment share the work of reading it.
	recent []*assignment
}

// assignment is a service's endpoints as they came.
type assignment struct {
	encoded []byte
	lists   map[*Arrival]bool
}

type watch struct {
	*service
	index int
	held  *assignment
}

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

func (s *service) shared(encoded []byte) *assignment {
	for _, known := range slices.Backward(s.recent) {
		if bytes.Equal(known.encoded, encoded) {
			return known
		}
	}
	const kept = 8
	fresh := &assignment{encoded: bytes.Clone(encoded), lists: map[*Arrival]bool{}}
	s.recent = append(s.recent[max(len(s.recent)-kept, 0):], fresh)
	return fresh
}

func (held *assignment) shows(a *Arrival) bool {
	listed, known := held.lists[a]
	if !known {
		listed = bytes.Contains(held.encoded, a.address)
		held.lists[a] = listed
	}
	return listed != a.change.Cancel
}

func (w *watch) hold(encoded []byte) (first bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	first, w.held = w.held == nil, w.shared(encoded)
	w.awaiting = slices.DeleteFunc(w.awaiting, func(a *Arrival) bool {
		if !a.reached[w.index] && w.held.shows(a) {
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
			if got, err := held.addresses(); err != nil || !slices.Equal(got, want[name]) {
				return errors.Join(err, fmt.Errorf("a proxy has the wrong endpoints of %s: %d, for %d instances", name, len(got), len(want[name])))
			}
		}
	}
	return nil
}

func (s *service) distinct() map[*assignment]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	distinct := map[*assignment]bool{}
	for _, w := range s.watches {
		distinct[w.held] = true
	}
	return distinct
}

func (held *assignment) addresses() (addresses []string, err error) {
	var decoded endpointv3.ClusterLoadAssignment
	err = proto.Unmarshal(held.encoded, &decoded)
	for _, locality := range decoded.Endpoints {
		for _, endpoint := range locality.LbEndpoints {
			addresses = append(addresses, endpoint.GetEndpoint().GetAddress().GetSocketAddress().GetAddress())
		}
	}
	slices.Sort(addresses)
	return addresses, err
}

package xds

import (
	"container/list"
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// AbsenceRemembered is how long a proxy that has disconnected is remembered. It goes on routing by what it held.
const AbsenceRemembered = 5 * time.Minute

// These bound the memory of such proxies.
const (
	maxAbsent      = 4096
	maxAbsentBytes = 48 << 20
)

// Holding is what one proxy has of some endpoint resources.
type Holding struct {
	Identity
	// State is the worst among those resources, or Rejecting if it rejects their clusters. Rejection is its reason.
	State     State
	Rejection string
	// Accepted holds what the proxy has acknowledged, and InFlight what it may have applied without saying so.
	Accepted, InFlight []*snapshot.Resource
	// Unknown says that it has acknowledged nothing of some resource, so it may hold anything from an earlier stream.
	Unknown bool
	// Left is when the proxy disconnected. It is zero for one that is connected, which alone has a State.
	Left time.Time
	// Dropped is why the server ended the stream of one that has left. It is empty if the connection closed.
	Dropped    string
	Unanswered Unanswered
}

// Origin is the same for each connection that a proxy makes, to any server. Node ids alone are often shared.
func Origin(node, address string) [2]string {
	host, _, _ := net.SplitHostPort(address)
	return [2]string{node, host}
}

// Holdings lists the proxies that subscribe to any of the named endpoint resources, then those that did until they
// disconnected. The latter may be among the former, or have moved to another server: compare their Origin and Since.
func (s *Server) Holdings(names []string) []Holding {
	var holdings []Holding
	s.eachProxy(func(p *proxy) {
		holding, subscribed := Holding{Identity: p.identity(), Unanswered: p.unanswered()}, false
		for st := range p.streams {
			sub := st.subs[snapshot.Endpoints]
			for _, name := range names {
				if found := sub.watcher(name); found != nil {
					subscribed = true
					holding.add(sub.watches[name].versions())
					holding.worsen(found)
				}
				// A proxy that rejects a cluster may never ask for its endpoints.
				if clusters := st.subs[snapshot.Clusters]; clusters != nil && len(clusters.rejected) > 0 {
					if found := clusters.watcher(name); found != nil && found.State == Rejecting {
						subscribed = true
						holding.worsen(found)
					}
				}
			}
		}
		if subscribed {
			holdings = append(holdings, holding)
		}
	})
	s.absent.each(func(a *absentee) {
		holding, subscribed := Holding{Identity: a.identity, Left: a.left, Dropped: a.dropped}, false
		for _, name := range names {
			if has, found := a.endpoints[name]; found {
				subscribed = true
				holding.add(has)
			}
		}
		if subscribed {
			holdings = append(holdings, holding)
		}
	})
	return holdings
}

// Absent lists the proxies that have lately disconnected while they could be routing, under the same terms as Holdings.
func (s *Server) Absent() []Holding {
	var absent []Holding
	s.absent.each(func(a *absentee) {
		absent = append(absent, Holding{Identity: a.identity, Left: a.left, Dropped: a.dropped})
	})
	return absent
}

type versions struct{ accepted, sent *snapshot.Resource }

func (w *watch) versions() versions { return versions{w.accepted, w.sent} }

func (h *Holding) worsen(w *Watcher) {
	if w.State > h.State {
		h.State, h.Rejection = w.State, w.Rejection
	}
}

func (h *Holding) add(has versions) {
	if has.accepted == nil {
		h.Unknown = true
	} else {
		h.Accepted = append(h.Accepted, has.accepted)
	}
	if has.sent != nil && !sameVersion(has.sent, has.accepted) {
		h.InFlight = append(h.InFlight, has.sent)
	}
}

// absentees keeps the last connection of each Origin, oldest first. Its lock is taken last.
type absentees struct {
	mu       sync.Mutex
	order    list.List
	byOrigin map[[2]string]*list.Element
	bytes    int
}

type absentee struct {
	identity  Identity
	left      time.Time
	dropped   string
	bytes     int
	endpoints map[string]versions
}

// note is called, under the proxy's lock, for each stream that ends.
func (as *absentees) note(st *stream) {
	var watches map[string]*watch
	if sub := st.subs[snapshot.Endpoints]; sub != nil {
		watches = sub.watches
	}
	// A sidecar that fetches on demand may hold no service yet, and can then reach none.
	if clusters := st.subs[snapshot.Clusters]; len(watches) == 0 && (clusters == nil || clusters.wildcard == nil) {
		return
	}
	a := &absentee{identity: st.proxy.identity(), left: time.Now(), endpoints: make(map[string]versions, len(watches))}
	if ended, ok := status.FromError(context.Cause(st.ctx)); ok && ended.Code() != codes.Canceled && ended.Code() != codes.Unavailable {
		a.dropped = fmt.Sprintf("%.200s", ended.Message())
	}
	origin := Origin(a.identity.Node, a.identity.Address)

	as.mu.Lock()
	defer as.mu.Unlock()
	if st.proxy.stopped.Load() { // under the lock, so that forget either comes later or has set it
		return
	}
	if element := as.byOrigin[origin]; element != nil {
		if earlier := as.remove(element); earlier.identity.ID == a.identity.ID {
			a.endpoints, a.bytes = earlier.endpoints, earlier.bytes // from its other streams
		}
	} else if as.byOrigin == nil {
		as.byOrigin = map[[2]string]*list.Element{}
	}
	for name, w := range watches {
		if _, found := a.endpoints[name]; !found {
			a.bytes += int(w.bytes)
		}
		a.endpoints[name] = w.versions()
	}
	as.byOrigin[origin] = as.order.PushBack(a)
	as.bytes += a.bytes
	as.prune()
}

func (as *absentees) forget(origin [2]string) {
	as.mu.Lock()
	defer as.mu.Unlock()
	if element := as.byOrigin[origin]; element != nil {
		as.remove(element)
	}
}

func (as *absentees) remove(element *list.Element) *absentee {
	a := as.order.Remove(element).(*absentee)
	delete(as.byOrigin, Origin(a.identity.Node, a.identity.Address))
	as.bytes -= a.bytes
	return a
}

func (as *absentees) prune() {
	for oldest := as.order.Front(); oldest != nil; oldest = as.order.Front() {
		if as.order.Len() <= maxAbsent && as.bytes <= maxAbsentBytes && time.Since(oldest.Value.(*absentee).left) < AbsenceRemembered {
			return
		}
		as.remove(oldest)
	}
}

func (as *absentees) each(visit func(*absentee)) {
	as.mu.Lock()
	defer as.mu.Unlock()
	as.prune()
	for element := as.order.Front(); element != nil; element = element.Next() {
		visit(element.Value.(*absentee))
	}
}

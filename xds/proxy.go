package xds

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// maxDeparted can be small, since proxies from an earlier run matter only just after a start.
const maxDeparted = 1024

// proxy is the unit within which resources are ordered: one aggregated stream, or all the separate streams that
// a node has on one connection. A node id alone would not do, since whole fleets share one.
type proxy struct {
	key     proxyKey
	id      uint64
	node    *corev3.Node
	profile snapshot.Profile
	variant Variant
	since   time.Time
	// returning says that the node has been served by this run of the server before.
	returning bool
	// members counts streams under the server's lock, which is never held together with mu.
	members int
	// stopped says that its process is known to have ended.
	stopped atomic.Bool

	mu      sync.Mutex
	streams map[*stream]struct{}
	// clusters and routing (listeners and routes) are the subscriptions that wait for one another.
	clusters, routing []*subscription
	// asksForNoRoutes is set by the timer that routesDue starts, and counts only while the proxy has not asked.
	asksForNoRoutes bool
	routesDue       sync.Once
	// warming holds the endpoints that a cluster was sent without, and until when routes wait for them.
	warming map[string]time.Time
}

type proxyKey struct {
	address, node, caller string
	aggregated            *stream
}

func (s *Server) join(st *stream) {
	node := st.node
	key := proxyKey{address: st.address, node: node.Id, caller: st.caller}
	if st.only == everyType {
		key.aggregated = st
	}
	profile := st.scope.Profile()

	s.mu.Lock()
	p := s.proxies[key]
	if p == nil {
		s.lastID++
		p = &proxy{
			key: key, id: s.lastID, node: node, profile: profile, variant: st.variant, since: time.Now(),
			streams: map[*stream]struct{}{}, returning: s.departed[clip(node.Id)],
		}
		s.proxies[key] = p
	}
	p.members++
	s.mu.Unlock()

	st.proxy = p
	p.mu.Lock()
	defer p.mu.Unlock()
	p.streams[st] = struct{}{}
}

func (s *Server) leave(st *stream) {
	p := st.proxy
	p.mu.Lock()
	s.absent.note(st)
	delete(p.streams, st)
	belongs := func(sub *subscription) bool { return sub.stream == st }
	p.clusters = slices.DeleteFunc(p.clusters, belongs)
	p.routing = slices.DeleteFunc(p.routing, belongs)
	for _, sub := range st.subs {
		if sub != nil {
			sub.stopWatching()
		}
	}
	st.scope.Close()
	p.reconsiderRemovals()
	p.wakeWaiting()
	p.mu.Unlock()

	s.mu.Lock()
	defer s.mu.Unlock()
	if p.members--; p.members == 0 {
		delete(s.proxies, p.key)
		if len(s.departed) < maxDeparted && s.opts.Gate.Ready() {
			s.departed[clip(p.node.Id)] = true
		}
	}
}

// log names the proxy. Few streams ever need it.
func (st *stream) log() *zap.Logger {
	return st.server.opts.Log.With(zap.String("node", clip(st.node.GetId())), zap.String("address", st.address))
}

// subscribe makes room for so many names.
func (p *proxy) subscribe(st *stream, t snapshot.Type, names int) *subscription {
	sub := &subscription{stream: st, typ: t, watches: make(map[string]*watch, names), queue: make([]*watch, 0, names)}
	switch {
	case t == snapshot.Clusters:
		p.clusters = append(p.clusters, sub)
	case sub.typ.RoutesTraffic():
		p.routing = append(p.routing, sub)
	}
	return sub
}

// wakeWaiting wakes the streams that may have been waiting for another subscription's answer.
func (p *proxy) wakeWaiting() {
	for _, sub := range p.clusters {
		sub.wakeIfDue()
	}
	for _, sub := range p.routing {
		sub.wakeIfDue()
	}
}

package xds

import (
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// This file lets a cluster outlive the routes that name it.

// routed is what a proxy's routes say of its clusters.
type routed struct {
	// names holds those named by any route that the proxy has, or is about to have.
	names map[string]bool
	// partial says that the proxy may also hold routes or listeners from an earlier stream.
	partial bool
}

func (p *proxy) routedClusters() *routed {
	r := &routed{names: map[string]bool{}}
	var asked [snapshot.TypeCount]bool
	note := func(name string) { r.names[name] = true }
	for _, sub := range p.routing {
		asked[sub.typ] = true
		for _, w := range sub.watches {
			eachNeed(w.accepted, snapshot.Clusters, note)
			if w.sent != w.accepted {
				eachNeed(w.sent, snapshot.Clusters, note)
			}
			if w.accepted == nil || isInherited(w.accepted) {
				r.partial = r.partial || w.state != idle || w.unanswered || sub.rejected[w].reason != ""
			}
		}
		for _, h := range sub.held {
			if h.watch.state == held {
				eachNeed(h.resource, snapshot.Clusters, note)
			}
		}
	}
	r.partial = r.partial || (!asked[snapshot.Listeners] || !asked[snapshot.Routes]) && !p.asksForNoRoutes
	return r
}

// retainIfRouted returns what the proxy should hold of a cluster that is gone. Keeping it delays no other change.
func (s *subscription) retainIfRouted(w *watch, r *routed, resend bool) *snapshot.Resource {
	// A cluster from an earlier stream is known by version alone, so it cannot be sent again.
	inherited := isInherited(w.sent)
	mayBeRouted := r.names[w.name] || inherited && r.partial
	if !mayBeRouted || inherited && resend {
		return nil
	}
	if inherited {
		s.stream.proxy.expectRoutes(s.stream.server.opts.MaxHold)
	}
	w.state, s.retained = retained, append(s.retained, w)
	return w.sent
}

// expectRoutes gives a proxy so long to ask for its listeners and routes, since it may have none or get them elsewhere.
func (p *proxy) expectRoutes(within time.Duration) {
	p.routesDue.Do(func() { time.AfterFunc(within, p.giveUpOnRoutes) })
}

func (p *proxy) giveUpOnRoutes() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asksForNoRoutes = true
	p.reconsiderRemovals()
	p.wakeWaiting()
}

// reconsiderRemovals is called when the proxy's routes have changed.
func (p *proxy) reconsiderRemovals() {
	for _, sub := range p.clusters {
		for _, w := range sub.retained {
			sub.touch(w)
		}
		sub.retained = nil
	}
}

package xds

import (
	"cmp"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// This file makes before it breaks: a route follows the clusters that it names. Clusters and endpoints never wait to be
// sent, and a route waits only for clusters that the proxy subscribes to or has been led to by an earlier route, so no
// wait can depend on itself.

// hold is a route or listener that waits for its clusters. It stays at the version that began the wait:
// were it to follow later ones, a steady flow of new services would keep it waiting.
type hold struct {
	watch    *watch
	resource *snapshot.Resource
	waitsFor []string
	// preloaded says that the client's present route names every cluster, so it is sure to ask for them.
	preloaded bool
	until     time.Time
	timer     *time.Timer
}

// progress is how far a cluster is from taking traffic.
type progress uint8

const (
	// settled is a cluster that is ready, rejected or not on its way.
	settled progress = iota
	// expected is one that the proxy has yet to ask for, or to ask endpoints for. It may do so of another server.
	expected
	// unanswered is one that the proxy must answer for or lose its stream. Health checks can make that slow.
	unanswered
)

// pin sets what a hold will release. Toward gRPC that may be a step on the way, after which the watch is queued again.
func (s *subscription) pin(h *hold, resource *snapshot.Resource) {
	w := h.watch
	h.resource, h.waitsFor, h.preloaded = resource, nil, false
	if s.typ == snapshot.Routes && s.stream.proxy.profile.Client == snapshot.GRPC && w.sent != nil && resource != nil {
		step := snapshot.Preload(w.sent, resource)
		h.resource, h.preloaded = cmp.Or(step, resource), step == nil
	}
	// Envoy keeps a cluster's old version while the new one warms, which a suspect that hangs can draw out.
	// So a cluster that these routes already lead to holds up no change to them.
	inUse := map[string]bool{}
	if p := s.stream.proxy; p.profile.Client == snapshot.Envoy {
		eachNeed(w.accepted, snapshot.Clusters, func(name string) { inUse[name] = p.hasCluster(name) })
	}
	eachNeed(h.resource, snapshot.Clusters, func(name string) {
		if !inUse[name] {
			h.waitsFor = append(h.waitsFor, name)
		}
	})
}

func (p *proxy) hasCluster(name string) bool {
	return slices.ContainsFunc(p.clusters, func(sub *subscription) bool { return sub.acceptedOf(name) != nil })
}

func (s *subscription) hold(w *watch, resource *snapshot.Resource, now time.Time) {
	h := &hold{watch: w, until: now.Add(s.stream.server.opts.MaxHold)}
	s.pin(h, resource)
	w.state, s.held = held, append(s.held, h)
}

// release stages the held resources that need wait no longer.
func (s *subscription) release(now time.Time) (batch []*watch) {
	var ready, waiting []*hold
	for _, h := range s.held {
		if h.watch.state == dropped {
			continue
		}
		var slowest progress
		s.stream.scope.AtOnce(func(source snapshot.Reader) { slowest = s.advance(source, h, now) })
		if slowest == settled || slowest == expected && !now.Before(h.until) {
			ready = append(ready, h)
			continue
		}
		if waiting = append(waiting, h); h.timer == nil {
			h.timer = time.AfterFunc(h.until.Sub(now), s.stream.wake)
		}
	}
	// Leaving a held listener out would delete it from a proxy that has it from an earlier stream.
	if s.held = waiting; s.sendsAll() && len(waiting) > 0 {
		s.held = append(waiting, ready...)
		return nil
	}
	for _, h := range ready {
		if h.timer != nil {
			h.timer.Stop()
		}
		h.watch.state = idle
		batch = append(batch, s.stage(h.watch, h.resource))
		if !sameVersion(s.latest(h.watch), h.resource) {
			s.touch(h.watch)
		}
	}
	return batch
}

// advance strikes off the clusters that a hold need no longer wait for. Its reads are of one moment, or a cluster
// that vanished between two of them would pass for one of those.
func (s *subscription) advance(source snapshot.Reader, h *hold, now time.Time) (slowest progress) {
	p := s.stream.proxy
	vanished := func(cluster string) bool {
		return source.Get(snapshot.Ref{Type: snapshot.Clusters, Name: cluster}) == nil
	}
	// A version that names a cluster which will now never come is given up for the latest.
	if latest := s.latestIn(source, h.watch); !sameVersion(latest, h.resource) && slices.ContainsFunc(h.waitsFor, vanished) {
		s.pin(h, latest)
		p.reconsiderRemovals()
		p.wakeWaiting()
	}
	h.waitsFor = slices.DeleteFunc(h.waitsFor, func(name string) bool {
		reached := p.progressOf(source, name, h.preloaded, now)
		slowest = max(slowest, reached)
		return reached == settled
	})
	return slowest
}

func (p *proxy) progressOf(source snapshot.Reader, cluster string, willAsk bool, now time.Time) progress {
	for _, sub := range p.clusters {
		w := sub.watches[cluster]
		if w == nil && sub.wildcardHolds(source, cluster) {
			w = sub.ensure(cluster)
		}
		if w == nil {
			continue
		}
		willAsk = false
		// The source is asked because news of a route can overtake news of its cluster.
		if latest := sub.latestIn(source, w); latest != nil && !sameVersion(latest, w.sent) {
			sub.touch(w)
			sub.wakeIfDue()
			return unanswered
		}
		if w.unanswered {
			return unanswered
		}
		warming := false
		eachNeed(w.sent, snapshot.Endpoints, func(name string) { warming = warming || now.Before(p.warming[name]) })
		if warming && sub.rejected[w].reason == "" {
			return expected
		}
	}
	if willAsk {
		return expected
	}
	return settled
}

// resendDependents follows a cluster or listener with the endpoints, routes and secrets that it needs, changed or not.
// Envoy warms the new copy until they come, and does not ask for them in any way that can be told from an answer.
func (s *subscription) resendDependents(resource *snapshot.Resource, now time.Time) {
	if resource == nil || !s.typ.IsRoot() {
		return
	}
	st := s.stream
	for _, need := range resource.Needs {
		if need.Type == snapshot.Endpoints {
			put(&st.proxy.warming, need.Name, now.Add(st.server.opts.MaxHold))
		}
		if sub := st.subs[need.Type]; !need.Type.IsRoot() && sub != nil && sub.watches[need.Name] != nil {
			sub.sendAgain(sub.watches[need.Name])
		}
	}
}

func (s *subscription) stopWarming(cluster *snapshot.Resource) {
	eachNeed(cluster, snapshot.Endpoints, func(name string) { forget(&s.stream.proxy.warming, name) })
}

func eachNeed(resource *snapshot.Resource, t snapshot.Type, visit func(name string)) {
	if resource == nil {
		return
	}
	for _, need := range resource.Needs {
		if need.Type == t {
			visit(need.Name)
		}
	}
}

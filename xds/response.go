package xds

import (
	"maps"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// splitBytes is the size at which endpoints go on in another response. gRPC clients accept 4 MiB.
const splitBytes = 1 << 20

// response is what is remembered of a response until the client answers it.
type response struct {
	// nonce is 0 once it is answered.
	nonce   uint64
	watches []*watch
	sentAt  time.Time
	// changedAt is the earliest cause of anything in it, and zero if it only answers a request.
	changedAt time.Time
}

func (s *subscription) isPending() bool { return s.pending.nonce != 0 }

func (s *subscription) isDue() bool {
	return !s.isPending() && (s.needsInitialResponse || len(s.queue) > 0 || len(s.held) > 0 || len(s.retries) > 0)
}

func (s *subscription) wakeIfDue() {
	if s.isDue() {
		s.stream.wake()
	}
}

// respond returns the next response, or nil if nothing is ready.
func (s *subscription) respond() *message {
	now := time.Now()
	var batch []*watch
	if !s.retried {
		batch = s.nextRetry()
	}
	if s.retried = len(batch) > 0; !s.retried {
		batch = s.nextChanges(now)
	}
	if len(batch) == 0 {
		batch = s.nextRetry()
	}
	if len(batch) == 0 && (!s.needsInitialResponse || len(s.held) > 0) {
		return nil
	}

	st := s.stream
	st.nonce++
	s.needsInitialResponse = false
	s.pending = response{nonce: st.nonce, sentAt: now}
	if s.typ == snapshot.Clusters {
		reserve(&st.proxy.warming, len(batch))
	}
	for _, w := range batch {
		if at := w.changedAt; !at.IsZero() && (s.pending.changedAt.IsZero() || at.Before(s.pending.changedAt)) {
			s.pending.changedAt = at
		}
		w.changedAt = time.Time{}
		s.resendDependents(w.sent, now)
	}
	if s.sendsAll() {
		batch = slices.AppendSeq(batch[:0], maps.Values(s.watches))
		s.inherit(batch)
	}
	s.pending.watches = batch
	st.server.responses[s.typ].Add(1)
	return st.variant.frame(s.typ, batch, s.pending.nonce, st.server.controlPlane)
}

// nextChanges brings queued watches up to date, and returns those that the client must be told of.
func (s *subscription) nextChanges(now time.Time) (batch []*watch) {
	batch = slices.Grow(s.pending.watches, len(s.queue)) // in the room of the last response
	var size, done int
	var routed *routed
	for _, w := range s.queue {
		if w.state == dropped {
			w.weigh(0)
			done++
			continue
		}
		if s.typ == snapshot.Clusters && w.sent != nil {
			// The client may be calling what it has, though it never named it and the source now has no other reason to give it.
			s.stream.scope.Use(s.ref(w.name))
		}
		resend := w.state == requested
		resource := s.latest(w)
		if s.typ == snapshot.Endpoints && resource != nil && (resend || !sameVersion(resource, w.sent)) {
			if size += len(resource.Named); size > splitBytes && len(batch) > 0 {
				break
			}
		}
		w.state, done = idle, done+1
		if s.typ == snapshot.Clusters && resource == nil && w.sent != nil {
			if routed == nil {
				routed = s.stream.proxy.routedClusters()
			}
			resource = s.retainIfRouted(w, routed, resend)
		}
		switch {
		case !resend && sameVersion(resource, w.sent):
			s.keep(w, resource)
		case resource == nil && s.stream.variant == StateOfTheWorld && !s.typ.IsRoot():
			// This variant has no way to say that a route is gone, but its clusters need stay no longer.
			w.sent, w.accepted, w.changedAt = nil, nil, time.Time{}
			s.stream.proxy.reconsiderRemovals()
			s.stream.proxy.wakeWaiting()
		case s.typ.RoutesTraffic():
			s.hold(w, resource, now)
		default:
			batch = append(batch, s.stage(w, resource))
		}
	}
	if s.queue = slices.Delete(s.queue, 0, done); len(s.queue) == 0 {
		s.queue = emptied(s.queue)
	}
	return append(batch, s.release(now)...)
}

// keep settles a watch whose resource turns out not to have changed.
func (s *subscription) keep(w *watch, resource *snapshot.Resource) {
	// What a resumed stream holds is known by version alone until here.
	if w.accepted == w.sent {
		w.accepted = resource
	}
	w.sent, w.changedAt = resource, time.Time{}
	s.dropIfGone(w)
}

func (s *subscription) stage(w *watch, resource *snapshot.Resource) *watch {
	s.stopWarming(w.sent)
	w.sent, w.unanswered = resource, true
	return w
}

func (s *subscription) nextRetry() (batch []*watch) {
	for len(batch) == 0 && len(s.retries) > 0 {
		last := len(s.retries) - 1
		batch = slices.DeleteFunc(s.retries[last], func(w *watch) bool { return w.state == dropped || !w.unanswered })
		s.retries = slices.Delete(s.retries, last, last+1)
	}
	return batch
}

// inherit notes that a resumed state-of-the-world client may have some version of anything in its first response.
// That response deletes whatever else it had.
func (s *subscription) inherit(first []*watch) {
	if s.resumed {
		s.resumed = false
		unknown := &snapshot.Resource{}
		for _, w := range first {
			w.accepted = unknown
		}
	}
}

package xds

import (
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// subscription is what one stream wants and holds of one type. The proxy's lock guards it.
type subscription struct {
	stream *stream
	typ    snapshot.Type

	watches map[string]*watch
	named   int
	// bytes estimates the memory of the watches and rejections.
	bytes int
	// wildcard is nil unless the client wants every resource that is meant for it.
	wildcard snapshot.Watch

	// queue, held and retained list the watches in those states, so that a change scans no others.
	// They may also list watches that have been dropped.
	queue, retained []*watch
	held            []*hold
	// needsInitialResponse asks for a response even if it is empty: a proxy does not start without one.
	needsInitialResponse bool
	// resumed says, until the first response, that the client has resources from an earlier stream.
	resumed bool
	// pending is the one unanswered response. Changes merge while they wait behind it.
	pending response
	// retries are parts of rejected responses, to be sent again apart. They take turns with fresh changes.
	retries [][]*watch
	retried bool
	// rejected has the watches whose last verdict was a rejection.
	rejected map[*watch]rejection
}

// watchState is what the server has yet to do for a watch.
type watchState uint8

const (
	// idle has been sent its resource as the source last had it.
	idle watchState = iota
	// changed is queued to be compared with the source, and sent if it differs.
	changed
	// requested is queued to be sent even if it does not differ.
	requested
	// held is a route table or listener that waits for its clusters.
	held
	// retained is a cluster that is gone from the source, and waits for its routes to go.
	retained
	// dropped is no longer part of its subscription.
	dropped
)

func (s watchState) isQueued() bool { return s == changed || s == requested }

// watch is one resource on one stream.
type watch struct {
	sub  *subscription
	name string
	// named is nil unless the resource is asked for by name, and not only through the wildcard.
	named snapshot.Watch
	// sent and accepted are nil where the resource does not exist.
	sent, accepted *snapshot.Resource
	changedAt      time.Time

	bytes int32
	state watchState
	// unanswered says that the client has given no verdict on sent. The next change may be in any state meanwhile.
	unanswered bool
	// inInbox belongs to the inbox, and is under its lock.
	inInbox bool
}

func sameVersion(a, b *snapshot.Resource) bool {
	return a == b || a != nil && b != nil && a.Version == b.Version
}

// isInherited reports whether a resource stands for one that the client may have from an earlier stream.
// Only its version is known, and in state of the world not even that.
func isInherited(r *snapshot.Resource) bool { return r != nil && r.Body == nil }

func (s *subscription) ref(name string) snapshot.Ref { return snapshot.Ref{Type: s.typ, Name: name} }

// sendsAll reports whether leaving a resource out of a response deletes it.
func (s *subscription) sendsAll() bool { return s.stream.variant == StateOfTheWorld && s.typ.IsRoot() }

// latest is what the client should hold for a watch.
func (s *subscription) latest(w *watch) *snapshot.Resource { return s.latestIn(s.stream.scope, w) }

func (s *subscription) latestIn(source snapshot.Reader, w *watch) *snapshot.Resource {
	if w.named == nil && !s.wildcardHolds(source, w.name) {
		return nil
	}
	resource := source.Get(s.ref(w.name))
	if r := s.rejected[w]; r.standIn != nil && sameVersion(resource, r.replaces) {
		return r.standIn
	}
	return resource
}

func (s *subscription) wildcardHolds(source snapshot.Reader, name string) bool {
	return s.wildcard != nil && source.InWildcard(s.ref(name))
}

// noteChange ignores news of what the client no longer wants.
func (s *subscription) noteChange(w *watch, at time.Time) {
	if w != nil && w.state != dropped {
		if w.changedAt.IsZero() {
			w.changedAt = at
		}
		s.touch(w)
	}
}

// find returns the watch for a name that the subscription may cover, or nil.
func (s *subscription) find(name string) *watch {
	if s.wildcard != nil {
		return s.ensure(name)
	}
	return s.watches[name]
}

func (s *subscription) ensure(name string) *watch {
	w := s.watches[name]
	if w == nil {
		w = &watch{sub: s, name: name}
		s.watches[name] = w
		w.weigh(watchBytes + len(name))
	}
	return w
}

// touch queues a watch for comparison with the source. A held one is compared when it is released.
func (s *subscription) touch(w *watch) {
	if w.state == idle || w.state == retained {
		w.state = changed
		s.queue = append(s.queue, w)
	}
}

func (s *subscription) sendAgain(w *watch) {
	if s.touch(w); w.state == changed {
		w.state = requested
	}
}

func (s *subscription) drop(w *watch) {
	// A queued watch stays in memory until its turn, which a client can put off by not answering.
	if !w.state.isQueued() {
		w.weigh(0)
	}
	w.state = dropped
	delete(s.watches, w.name)
	s.setRejection(w, rejection{})
	s.stopWarming(w.sent)
	if s.typ.RoutesTraffic() {
		s.stream.proxy.reconsiderRemovals()
	}
}

// dropIfGone forgets a resource that the client neither holds nor asks for.
func (s *subscription) dropIfGone(w *watch) {
	if w.sent == nil && w.named == nil && w.state == idle && !w.unanswered {
		s.drop(w)
	}
}

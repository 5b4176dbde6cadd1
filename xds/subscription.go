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
	// wildcard is nil unless the client wants every resource that is meant for it.
	wildcard snapshot.Watch

	// dirty holds the watches that may differ from what was sent, so that a change scans no others.
	dirty []*watch
	// owed asks for a response even if it is empty: a proxy does not start without one.
	owed bool
	// pending is the one unanswered response. Changes merge while they wait behind it.
	pending response
	// held are routes that wait for their clusters, and retained are clusters that wait for their routes to go.
	held     map[*watch]*hold
	retained map[*watch]struct{}
	// suspects are parts of rejected responses, to be sent again apart. They take turns with fresh changes.
	suspects [][]*watch
	retried  bool
	// rejected holds the client's reason for each watch whose last verdict was a rejection.
	rejected map[*watch]string
	// standIns take the place of rejected clusters, which still count as rejected.
	standIns map[*watch]standIn
}

// watch is one resource on one stream.
type watch struct {
	sub  *subscription
	name string
	// named is nil unless the resource is asked for by name, and not only through the wildcard.
	named snapshot.Watch
	// sent and accepted are nil where the resource does not exist.
	sent, accepted *snapshot.Resource
	changedAt      time.Time

	dirty      bool
	resend     bool // to be sent even if unchanged
	unanswered bool
	dropped    bool
	inInbox    bool // under the inbox's lock
}

func sameVersion(a, b *snapshot.Resource) bool {
	return a == b || a != nil && b != nil && a.Version == b.Version
}

func (s *subscription) ref(name string) snapshot.Ref { return snapshot.Ref{Type: s.typ, Name: name} }

// sendsAll reports whether leaving a resource out of a response deletes it.
func (s *subscription) sendsAll() bool { return s.stream.variant == StateOfTheWorld && s.typ.IsRoot() }

// latest is what the client should hold for a watch.
func (s *subscription) latest(w *watch) *snapshot.Resource { return s.latestIn(s.stream.view, w) }

func (s *subscription) latestIn(source snapshot.Reader, w *watch) *snapshot.Resource {
	if w.named == nil && !s.wildcardHolds(source, w.name) {
		return nil
	}
	resource := source.Get(s.ref(w.name))
	if in, found := s.standIns[w]; found && sameVersion(resource, in.replaces) {
		return in.Resource
	}
	return resource
}

func (s *subscription) wildcardHolds(source snapshot.Reader, name string) bool {
	return s.wildcard != nil && source.InWildcard(s.ref(name))
}

// changed ignores news of what the client no longer wants.
func (s *subscription) changed(w *watch, at time.Time) {
	if w != nil && !w.dropped {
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
	}
	return w
}

func (s *subscription) touch(w *watch) {
	if !w.dirty {
		w.dirty = true
		s.dirty = append(s.dirty, w)
	}
}

func (s *subscription) sendAgain(w *watch) {
	w.resend = true
	s.touch(w)
}

func (s *subscription) drop(w *watch) {
	w.dropped = true
	delete(s.watches, w.name)
	delete(s.held, w)
	delete(s.retained, w)
	delete(s.rejected, w)
	delete(s.standIns, w)
	s.stopWarming(w.sent)
	if s.typ.RoutesTraffic() {
		s.stream.proxy.reconsiderRemovals()
	}
}

// dropIfGone forgets a resource that the client neither holds nor asks for.
func (s *subscription) dropIfGone(w *watch) {
	if w.sent == nil && w.named == nil && !w.dirty && !w.unanswered && s.held[w] == nil {
		s.drop(w)
	}
}

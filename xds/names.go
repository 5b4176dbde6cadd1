package xds

import (
	"fmt"
	"slices"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// This file keeps a subscription to the names that its client asks for, within the limits.

// maxNameBytes is well above a host name with a port.
const maxNameBytes = 1024

// maxNamesWithMisses is how many clusters a stream may name before further unknown ones are forgotten.
const maxNamesWithMisses = 25_000

// update applies a request's names. It does so whatever the nonce: requests come in order, so the last one says
// what the client wants, and a stale one causes no extra response because one is pending.
func (s *subscription) update(req request, first bool) error {
	if first && len(req.names) == 0 && s.typ.IsRoot() {
		s.setWildcard(true)
	}
	var err error
	if s.stream.variant == Delta {
		err = s.amend(req, first)
	} else if !req.sameNames { // So an empty list stays a wildcard until the client names something.
		err = s.replace(req.names)
	}
	if s.wildcard == nil && len(s.watches) == 0 {
		// Envoy does not answer a response of a type that it no longer wants.
		s.pending, s.needsInitialResponse = response{}, false
	}
	return err
}

func (s *subscription) replace(names []string) error {
	s.setWildcard(s.typ.IsRoot() && slices.Contains(names, snapshot.Wildcard))
	s.unnameAllBut(names)
	for _, name := range names {
		if w := s.watches[name]; name != snapshot.Wildcard && (w == nil || w.named == nil) {
			if err := s.name(name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *subscription) unnameAllBut(names []string) {
	if s.named == 0 {
		return
	}
	wanted := make(map[string]bool, len(names))
	for _, name := range names {
		wanted[name] = true
	}
	for name, w := range s.watches {
		if w.named != nil && !wanted[name] {
			s.unname(w)
		}
	}
}

func (s *subscription) amend(req request, first bool) error {
	for _, name := range req.unsubscribe {
		if name == snapshot.Wildcard {
			s.setWildcard(false)
		} else if w := s.watches[name]; w != nil && w.named != nil {
			s.unname(w)
		}
	}
	for _, name := range req.names {
		if name == snapshot.Wildcard {
			s.setWildcard(s.typ.IsRoot())
		} else if s.isExcessMiss(name) {
			s.sendAgain(s.ensure(name))
		} else if err := s.name(name); err != nil {
			return err
		}
	}
	// Endpoints and routes are sent whatever the client holds: it may be warming something that waits for them.
	if first && s.typ.IsRoot() {
		s.resume(req.versions)
	}
	return nil
}

// isExcessMiss reports whether a cluster is to be answered as missing and then forgotten. On demand, Envoy asks for
// every Host that its application makes up and never unsubscribes. Counting them all would lock it out for good.
func (s *subscription) isExcessMiss(name string) bool {
	excess := len(name) > maxNameBytes || s.named >= maxNamesWithMisses
	return excess && s.typ == snapshot.Clusters && s.stream.scope.Get(s.ref(name)) == nil
}

// resume notes what a client kept from an earlier stream, so that only differences are sent, removals included.
func (s *subscription) resume(versions map[string]string) {
	for name, version := range versions {
		if w := s.find(name); w != nil {
			w.sent = &snapshot.Resource{Ref: s.ref(name), Version: version}
			s.touch(w)
			w.accepted, w.state = w.sent, changed
		}
	}
}

// name subscribes to a resource. Asking again gets it sent again, as the client may have dropped it.
func (s *subscription) name(name string) error {
	if len(name) > maxNameBytes {
		return fmt.Errorf("the %v name %.40q… is longer than the limit of %d bytes", s.typ, name, maxNameBytes)
	}
	w := s.ensure(name)
	s.sendAgain(w)
	if w.named != nil {
		return nil
	}
	w.named = s.stream.scope.Watch(s.ref(name), w)
	if s.stream.scope.Use(s.ref(name)) {
		w.weigh(watchBytes + namedBytes + len(name))
	} else {
		w.weigh(watchBytes + unknownBytes + unknownGrowth*len(name))
	}
	// One request can name millions, so the claim cannot wait for its end.
	if s.named++; s.named%1024 == 0 {
		return s.stream.claimSubscriptions()
	}
	return nil
}

func (s *subscription) unname(w *watch) {
	w.named.Stop()
	w.named = nil
	s.named--
	if s.wildcard != nil {
		// The client cannot tell whether the wildcard covers the name, so it is told.
		s.sendAgain(w)
	} else {
		s.drop(w)
	}
}

func (s *subscription) setWildcard(on bool) {
	if on == (s.wildcard != nil) {
		return
	}
	scope := s.stream.scope
	if on {
		s.needsInitialResponse = true
		s.wildcard = scope.Watch(s.ref(snapshot.Wildcard), s)
		all := scope.All(s.typ)
		reserve(&s.watches, len(all))
		s.queue = slices.Grow(s.queue, len(all))
		for _, resource := range all {
			s.touch(s.ensure(resource.Name))
		}
		return
	}
	s.wildcard.Stop()
	s.wildcard = nil
	for _, w := range s.watches {
		if w.named == nil {
			s.drop(w)
		}
	}
}

// stopWatching is called when the stream has ended.
func (s *subscription) stopWatching() {
	if s.wildcard != nil {
		s.wildcard.Stop()
	}
	for _, w := range s.watches {
		if w.named != nil {
			w.named.Stop()
		}
	}
}

package xds

import (
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// This file finds the resources that a rejection is about, so that they keep no others from the proxy.

// rejection is a client's verdict on one resource.
type rejection struct {
	reason string
	// standIn, if set, takes the place of the rejected cluster that it replaces, until that changes.
	standIn, replaces *snapshot.Resource
}

// reject halves a rejected response until the bad resources stand alone, since one of them can keep the client
// from applying the rest. A resource rejected alone is not sent again until it changes, so nothing loops.
// A response that must hold every resource cannot be halved, so there the client's reason decides.
func (s *subscription) reject(watches []*watch, reason string) {
	s.stream.server.rejections[s.typ].Add(1)
	if half := len(watches) / 2; half > 0 && !s.sendsAll() {
		s.retries = append(s.retries, watches[half:], watches[:half:half])
		return
	}
	named, appliedRest := namedByEnvoy(reason)
	if slices.ContainsFunc(watches, func(w *watch) bool { return w.sent != nil && w.sent.Confidential }) {
		reason = snapshot.WithoutValues(reason)
	}
	reason = clip(reason)
	var names []string
	var applied []*watch
	for _, w := range watches {
		switch atFault := named[w.name] || !s.sendsAll(); {
		case !atFault && appliedRest:
			applied = append(applied, w)
		case atFault || w.unanswered:
			names = append(names, w.name)
			s.noteRejection(w, reason, atFault)
			s.settle(w)
		}
	}
	s.accept(applied, time.Time{})
	s.stream.log().Warn("a proxy rejected an update", zap.Stringer("type", s.typ),
		zap.Strings("resources", names[:min(len(names), 10)]), zap.String("reason", reason))
}

// namedByEnvoy reads a reason of the form "Error adding/updating cluster(s) a: why, b: why", or the same for
// listeners. Envoy has then applied every other resource of the response, unless it had to cut the list short.
func namedByEnvoy(reason string) (named map[string]bool, appliedRest bool) {
	const longestList = 8 << 10 // Envoy cuts its reasons at 4 KiB
	list, found := strings.CutPrefix(reason, "Error adding/updating ")
	if !found || len(list) > longestList {
		return nil, false
	}
	named = map[string]bool{}
	for word := range strings.FieldsSeq(list) {
		if name, found := strings.CutSuffix(word, ":"); found {
			named[name] = true
		}
	}
	return named, len(named) > 0 && !strings.HasSuffix(list, "(truncated)")
}

// noteRejection offers a stand-in for a cluster that is known to be at fault, if the proxy has no version of it at all.
func (s *subscription) noteRejection(w *watch, reason string, atFault bool) {
	r := s.rejected[w]
	r.reason = reason
	if s.typ == snapshot.Clusters && atFault && w.accepted == nil && !s.sentStandIn(w) {
		if standIn := snapshot.StandIn(w.sent, s.acceptedOf); standIn != nil {
			r.standIn, r.replaces = standIn, w.sent
			s.touch(w)
		}
	}
	s.setRejection(w, r)
}

// setRejection takes the zero rejection for none.
func (s *subscription) setRejection(w *watch, r rejection) {
	s.bytes += r.bytes() - s.rejected[w].bytes()
	if r.reason == "" {
		delete(s.rejected, w)
	} else {
		put(&s.rejected, w, r)
	}
}

func (r rejection) bytes() int {
	if r.standIn != nil {
		return len(r.reason) + unknownBytes + len(r.standIn.Named)
	}
	return len(r.reason)
}

func (s *subscription) acceptedOf(name string) *snapshot.Resource {
	if w := s.watches[name]; w != nil && !isInherited(w.accepted) {
		return w.accepted
	}
	return nil
}

func (s *subscription) sentStandIn(w *watch) bool {
	return w.sent != nil && w.sent == s.rejected[w].standIn
}

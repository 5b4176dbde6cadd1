package xds

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// answer applies an acknowledgement or, with a failure, a rejection. Any nonce but the pending one is stale.
func (s *subscription) answer(nonce uint64, failure *rpcstatus.Status) {
	answered := s.pending
	if !s.isPending() || nonce != answered.nonce {
		return
	}
	s.pending = response{}
	watches := slices.DeleteFunc(answered.watches, func(w *watch) bool { return w.state == dropped })
	if failure == nil {
		s.accept(watches, answered.changedAt)
		s.pending.watches = emptied(watches)
	} else {
		s.reject(watches, clip(cmp.Or(strings.TrimSpace(failure.Message), "no reason given")))
	}
	if s.typ.RoutesTraffic() {
		s.stream.proxy.reconsiderRemovals()
	}
}

func (s *subscription) accept(watches []*watch, changedAt time.Time) {
	for _, w := range watches {
		w.accepted = w.sent
		if !s.sentStandIn(w) {
			delete(s.rejected, w)
		}
		s.settle(w)
	}
	if observe := s.stream.server.opts.OnAcknowledged; observe != nil && !changedAt.IsZero() {
		observe(s.typ, time.Since(changedAt))
	}
}

// reject halves a rejected response until the bad resources stand alone, since one of them can keep the client
// from applying the rest. A resource rejected alone is not sent again until it changes, so nothing loops.
func (s *subscription) reject(watches []*watch, reason string) {
	s.stream.server.rejections[s.typ].Add(1)
	if half := len(watches) / 2; half > 0 && !s.sendsAll() {
		s.retries = append(s.retries, watches[half:], watches[:half:half])
		return
	}
	var names []string
	for _, w := range watches {
		if w.unanswered {
			names = append(names, w.name)
			s.noteRejection(w, reason)
			s.settle(w)
		}
	}
	s.stream.log().Warn("a proxy rejected an update", zap.Stringer("type", s.typ),
		zap.Strings("resources", names[:min(len(names), 10)]), zap.String("reason", reason))
}

// rejection is a client's verdict on one resource.
type rejection struct {
	reason string
	// standIn, if set, takes the place of the rejected cluster that it replaces, until that changes.
	standIn, replaces *snapshot.Resource
}

// noteRejection offers a stand-in to a proxy that would be left with no version of a cluster at all. State of the world
// gets none, since it says neither which cluster is at fault nor which the proxy has from an earlier stream.
func (s *subscription) noteRejection(w *watch, reason string) {
	r := s.rejected[w]
	r.reason = reason
	if s.typ == snapshot.Clusters && !s.sendsAll() && w.accepted == nil && !s.sentStandIn(w) {
		if standIn := snapshot.StandIn(w.sent, s.acceptedOf); standIn != nil {
			r.standIn, r.replaces = standIn, w.sent
			s.touch(w)
		}
	}
	put(&s.rejected, w, r)
}

func (s *subscription) acceptedOf(name string) *snapshot.Resource {
	if w := s.watches[name]; w != nil {
		return w.accepted
	}
	return nil
}

func (s *subscription) sentStandIn(w *watch) bool {
	return w.sent != nil && w.sent == s.rejected[w].standIn
}

func (s *subscription) settle(w *watch) {
	w.unanswered = false
	// With a resend still to come, these endpoints were sent before the cluster that waits for them.
	if s.typ == snapshot.Endpoints && w.state != requested {
		delete(s.stream.proxy.warming, w.name)
	}
	s.dropIfGone(w)
}

// clip bounds a client's text before it is kept or logged.
func clip(text string) string { return fmt.Sprintf("%.2000s", text) }

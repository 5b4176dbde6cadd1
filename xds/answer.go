package xds

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// answer applies an acknowledgement or, with a failure, a rejection. Any nonce but the pending one is stale.
func (s *subscription) answer(nonce uint64, failure *string) {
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
		s.reject(watches, cmp.Or(strings.TrimSpace(*failure), "no reason given"))
	}
	if s.typ.RoutesTraffic() {
		s.stream.proxy.reconsiderRemovals()
	}
}

func (s *subscription) accept(watches []*watch, changedAt time.Time) {
	for _, w := range watches {
		w.accepted = w.sent
		if !s.sentStandIn(w) {
			s.setRejection(w, rejection{})
		}
		s.settle(w)
	}
	if observe := s.stream.server.opts.OnAcknowledged; observe != nil && !changedAt.IsZero() {
		observe(s.typ, time.Since(changedAt))
	}
}

func (s *subscription) settle(w *watch) {
	w.unanswered = false
	// With a resend still to come, these endpoints were sent before the cluster that waits for them.
	if s.typ == snapshot.Endpoints && w.state != requested {
		forget(&s.stream.proxy.warming, w.name)
	}
	s.dropIfGone(w)
}

// clip bounds a client's text before it is kept or logged.
func clip(text string) string { return fmt.Sprintf("%.2000s", text) }

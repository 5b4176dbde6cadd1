package registry

import (
	"time"

	"go.uber.org/zap"
)

// minGroup is the fewest leases whose falling silent together is more likely a lost path than a coincidence.
const minGroup = 3

// maxProbes bounds the connections that are open to ask whether held instances refuse them.
const maxProbes = 64

// hold is why and until when a lease is kept past its deadline.
type hold struct {
	reason HoldReason
	until  time.Duration
	// scale is the largest that the lease's outage has seemed during the hold.
	scale scale
	probe probeState
}

// scale is how many leases fell silent together.
type scale uint8

const (
	alone scale = iota
	// few are minGroup or more, and many have switched the guard on.
	few
	many
)

type probeState uint8

const (
	probeIdle probeState = iota
	probeRunning
	probeRefused
)

type appReason struct {
	app    string
	reason HoldReason
}

// holdUntil judges a lease that is past its deadline, and returns when to evict it.
func (g *guard) holdUntil(l *lease, now time.Duration, live int) time.Duration {
	if !g.Enabled {
		return now
	}
	next := hold{scale: g.scaleOf(l, live)}
	if l.hold != nil {
		next.scale, next.probe = max(next.scale, l.hold.scale), l.hold.probe
	}
	reason, length := g.verdict(l, next.scale)
	// In a large outage a refusal proves nothing, since a firewall that caused it may refuse too.
	probed := (reason == LastInstances || reason == NodeIsolated) && g.Refuses != nil
	if probed && next.probe == probeRefused || reason != CutOff && g.replaced(l) {
		return now
	}
	next.reason, next.until = reason, l.deadline()+length
	// A partition heals over an interval, so the slower half of the fleet gets one more duration.
	if l.hold != nil && next.until < l.hold.until {
		next.until = min(l.hold.until, max(next.until, now+l.timing.Duration))
	} else if l.hold == nil && g.healed > l.renewed && g.resumed >= g.healed {
		next.until = max(next.until, g.healed+l.timing.Duration)
	}
	if now >= next.until {
		return now
	}
	l.hold, g.held[l] = &next, struct{}{}
	if !probed {
		g.logHold(l, now)
	} else if next.probe == probeIdle {
		next.probe = probeRunning
		go g.probe(l, l.record.Key)
	}
	return next.until
}

// replaced reports whether the lease's service has renewing instances, and more in all than when it was last heard.
func (g *guard) replaced(l *lease) bool {
	t := g.services[l.entry.Services[0]]
	return t.renewing > 0 && t.up > int(l.siblings)
}

func (g *guard) scaleOf(l *lease, live int) scale {
	switch group := g.silences.groupOf(l); {
	case g.on(live) && group.leases >= g.MinLeases:
		return many
	case group.renewed >= minGroup:
		return few
	default:
		return alone
	}
}

// verdict returns how long past its deadline a lease deserves to be held. Of several services, the neediest counts.
func (g *guard) verdict(l *lease, outage scale) (HoldReason, time.Duration) {
	if g.beatingAtContact >= g.MinLeases && g.lastContact < l.silentAt() {
		return CutOff, g.LongHold
	}
	noneRenewing, fewRenewing := false, false
	for _, name := range l.entry.Services {
		t := g.services[name]
		noneRenewing, fewRenewing = noneRenewing || t.renewing == 0, fewRenewing || 2*t.renewing < t.up
	}
	switch {
	case outage == many && noneRenewing:
		return NoneRenewing, g.LongHold
	case outage == many && fewRenewing:
		return FewRenewing, g.ShortHold
	case noneRenewing && g.isolated.Load():
		return NodeIsolated, g.LongHold
	case noneRenewing && outage == few:
		return LastInstances, g.ShortHold
	default:
		return Recovering, 0
	}
}

// probe ends a hold at once if the instance's port refuses connections, since its process is then gone.
func (r *Registry) probe(l *lease, key Key) {
	r.guard.probeSlots <- struct{}{}
	refused := r.guard.Refuses(key)
	<-r.guard.probeSlots

	r.mu.Lock()
	defer r.mu.Unlock()
	switch now := r.clock.now(); {
	case l.hold == nil || l.hold.probe != probeRunning: // the lease has been renewed or has ended
	case refused:
		l.hold.probe = probeRefused
		r.review(l, now)
	default:
		l.hold.probe = probeIdle
		r.guard.logHold(l, now)
	}
}

func (g *guard) logHold(l *lease, now time.Duration) {
	key := appReason{l.record.App, l.hold.reason}
	if _, logged := g.loggedHolds[key]; logged {
		return
	}
	g.loggedHolds[key] = struct{}{}
	g.log.Warn("self-preservation is holding expired leases", zap.String("app", key.app),
		zap.String("reason", key.reason.Explain()), zap.Duration("for", (l.hold.until-now).Round(time.Second)))
}

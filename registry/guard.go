package registry

import (
	"time"

	"go.uber.org/zap"
)

// guard decides whether an expired lease is held. It keeps running counts, so no decision scans the registry.
type guard struct {
	Preservation
	log *zap.Logger

	services map[string]tally
	// fallen holds the leases that fell silent within the window, true for those since evicted under the guard.
	// These still count, or evicting would switch the guard off.
	fallen  aging[bool]
	evicted int
	held    map[*lease]struct{}

	// beating counts the leases that send heartbeats and are not silent.
	beating          int
	lastContact      time.Duration
	beatingAtContact int
	// healed is when contact last resumed after most of the fleet had fallen silent, and resumed when a silent
	// lease last came back. Without that, the fleet may as well have died between two rounds of heartbeats.
	healed, resumed time.Duration

	loggedOn    bool
	loggedHolds map[appReason]struct{}
}

// tally counts a service's UP instances.
type tally struct{ up, renewing int }

type hold struct {
	reason HoldReason
	until  time.Duration
	// guarded is set once the guard has been on during the hold, which then no longer depends on it.
	guarded bool
}

type appReason struct {
	app    string
	reason HoldReason
}

func newGuard(settings Preservation, log *zap.Logger) guard {
	return guard{
		Preservation: settings, log: log,
		services: map[string]tally{}, fallen: newAging[bool](),
		held: map[*lease]struct{}{}, loggedHolds: map[appReason]struct{}{},
	}
}

func (g *guard) on(live int) bool {
	fallen := g.fallen.len()
	return g.Enabled && fallen >= g.MinLeases && float64(fallen) > g.Share*float64(live+g.evicted)
}

// count adds a lease to the running counts, or with a sign of -1 takes it out.
func (g *guard) count(l *lease, sign int) {
	if l.beating && !l.entry.Silent {
		g.beating += sign
	}
	if l.entry.Status != Up {
		return
	}
	for _, name := range l.entry.Services {
		t := g.services[name]
		t.up += sign
		if !l.entry.Silent {
			t.renewing += sign
		}
		if t.up == 0 {
			delete(g.services, name)
		} else {
			g.services[name] = t
		}
	}
}

// contact records that clients could reach the registry at a given time.
func (g *guard) contact(at time.Duration) {
	if at < g.lastContact {
		return
	}
	if g.beatingAtContact >= g.MinLeases && g.beating < g.beatingAtContact/2 && g.fallen.len() > g.beating {
		g.healed = at
	}
	g.lastContact, g.beatingAtContact = at, g.beating
}

// restored takes a stored lease to have been renewing, for a node that restarts while it is cut off.
func (g *guard) restored() { g.beatingAtContact++ }

func (g *guard) fell(l *lease, now time.Duration) { g.fallen.put(l.record.Key, false, now) }

// forget stops counting a lease as fallen.
func (g *guard) forget(key Key) {
	if evicted := g.fallen.get(key); evicted != nil && *evicted {
		g.evicted--
	}
	g.fallen.remove(key)
}

func (g *guard) ended(l *lease, expired bool, live int) {
	if evicted := g.fallen.get(l.record.Key); evicted != nil && expired && g.on(live) {
		*evicted = true
		g.evicted++
	} else {
		g.forget(l.record.Key)
	}
	g.count(l, -1)
	g.release(l)
}

func (g *guard) release(l *lease) {
	l.hold = nil
	delete(g.held, l)
}

func (g *guard) reset() {
	g.fallen, g.evicted = newAging[bool](), 0
	g.beatingAtContact, g.healed = 0, 0
}

// refresh lets old silences age out, and logs the guard going on or off.
func (g *guard) refresh(now time.Duration, live int) {
	for oldest := range g.fallen.oldestFirst() {
		if now-oldest.since < g.Window {
			break
		}
		g.forget(oldest.key)
	}
	if len(g.held) == 0 {
		clear(g.loggedHolds)
	}
	on := g.on(live)
	if on == g.loggedOn {
		return
	}
	g.loggedOn = on
	if on {
		g.log.Warn("self-preservation is on", zap.Int("silent", g.fallen.len()), zap.Int("leases", live+g.evicted))
	} else {
		g.log.Info("self-preservation is off", zap.Int("still_held", len(g.held)))
	}
}

// holdUntil judges a lease that is past its deadline, and returns when to evict it.
func (g *guard) holdUntil(l *lease, now time.Duration, live int) time.Duration {
	if !g.Enabled {
		return now
	}
	guarded := g.on(live) || l.hold != nil && l.hold.guarded
	reason, length := g.verdict(l, guarded)
	until := l.deadline() + length
	// A partition heals over an interval, so the slower half of the fleet gets one more duration.
	if l.hold != nil && until < l.hold.until {
		until = min(l.hold.until, max(until, now+l.timing.Duration))
	} else if l.hold == nil && g.healed > l.renewed && g.resumed >= g.healed {
		until = max(until, g.healed+l.timing.Duration)
	}
	if now < until {
		l.hold = &hold{reason: reason, until: until, guarded: guarded}
		g.held[l] = struct{}{}
		g.logHold(l, until-now)
	}
	return until
}

// verdict returns how long past its deadline a lease deserves to be held. Of several services, the neediest counts.
func (g *guard) verdict(l *lease, guarded bool) (HoldReason, time.Duration) {
	if g.beatingAtContact >= g.MinLeases && g.lastContact < l.silentAt() {
		return CutOff, g.LongHold
	}
	if !guarded {
		return Recovering, 0
	}
	reason, length := Recovering, time.Duration(0)
	for _, name := range l.entry.Services {
		switch t := g.services[name]; {
		case t.renewing == 0:
			return NoneRenewing, g.LongHold
		case 2*t.renewing < t.up:
			reason, length = FewRenewing, g.ShortHold
		}
	}
	return reason, length
}

func (g *guard) logHold(l *lease, length time.Duration) {
	key := appReason{l.record.App, l.hold.reason}
	if _, logged := g.loggedHolds[key]; logged {
		return
	}
	g.loggedHolds[key] = struct{}{}
	g.log.Warn("self-preservation is holding expired leases", zap.String("app", key.app),
		zap.String("reason", key.reason.Explain()), zap.Duration("for", length.Round(time.Second)))
}

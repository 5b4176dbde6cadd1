package registry

import (
	"math"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// guard keeps the running counts by which an expired lease is held, so that no decision scans the registry.
type guard struct {
	Preservation
	log *zap.Logger

	services map[string]tally
	fallen   *fallenLeases
	held     map[*lease]struct{}
	silences silences
	// isolated is set while the node cannot hear its cluster.
	isolated atomic.Bool

	probe      func(*lease, Key)
	probeSlots chan struct{}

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

func newGuard(settings Preservation, log *zap.Logger) guard {
	return guard{
		Preservation: settings, log: log,
		services: map[string]tally{}, fallen: newFallenLeases(), silences: silences{}, probeSlots: make(chan struct{}, maxProbes),
		held: map[*lease]struct{}{}, loggedHolds: map[appReason]struct{}{},
	}
}

func (g *guard) on(live int) bool {
	fallen := g.fallen.len()
	return g.Enabled && fallen >= g.MinLeases && float64(fallen) > g.Share*float64(live+g.fallen.evicted)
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
func (g *guard) restored(l *lease) {
	g.markBeating(l)
	g.beatingAtContact++
	l.siblings = math.MaxInt32 // the rest of its service may be yet to load
}

func (g *guard) markBeating(l *lease) {
	if !l.beating {
		g.count(l, -1)
		l.beating = true
		g.count(l, +1)
	}
}

// renewed notes the size of the lease's service, against which replaced compares.
func (g *guard) renewed(l *lease) { l.siblings = int32(g.services[l.entry.Services[0]].up) }

func (g *guard) fell(l *lease, now time.Duration) {
	g.fallen.add(l.record.Key, now)
	g.silences.add(l, now)
}

func (g *guard) ended(l *lease, expired bool, live int) {
	if expired && g.on(live) {
		g.fallen.markEvicted(l.record.Key)
	} else {
		g.fallen.forget(l.record.Key)
	}
	g.count(l, -1)
	g.release(l)
}

func (g *guard) release(l *lease) {
	l.hold = nil
	delete(g.held, l)
}

func (g *guard) reset() {
	g.fallen = newFallenLeases()
	g.beatingAtContact, g.healed = 0, 0
	clear(g.silences)
}

// refresh lets old silences age out, and logs the guard going on or off.
func (g *guard) refresh(now time.Duration, live int) {
	g.fallen.forgetUpTo(now - g.Window)
	g.silences.forgetBefore(now - g.Window)
	if len(g.held) == 0 {
		clear(g.loggedHolds)
	}
	on := g.on(live)
	if on == g.loggedOn {
		return
	}
	g.loggedOn = on
	if on {
		g.log.Warn("self-preservation is on", zap.Int("silent", g.fallen.len()), zap.Int("leases", live+g.fallen.evicted))
	} else {
		g.log.Info("self-preservation is off", zap.Int("still_held", len(g.held)))
	}
}

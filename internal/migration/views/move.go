package views

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/migration/projection"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

// recheckInterval is how long a refusal for addresses stands, since finding it takes a lookup for each instance.
const recheckInterval = 10 * time.Second

const noInstance = "no instance is registered under this name"

// phase is how far a move has come. It rises while the move is sought, and falls back to offered and then to
// closed when it is not.
type phase uint8

const (
	// closed: sidecars are not offered the port.
	closed phase = iota
	// offered: sidecars are offered the port, and callers are not told of it, or no longer.
	offered
	// accepted: a round found nothing to wait for, and the next advertises the port. Envoy acknowledges a listener
	// just before its workers start to accept connections.
	accepted
	// advertised: the view gives callers the port.
	advertised
)

// move is one service at one port in one view.
type move struct {
	snapshot.ViewPort
	phase phase
	// listed says that the config has the move.
	listed bool
	// refusal is the assessment's. reason says what the move waits for, whether to be advertised or to close.
	refusal, reason string
	addressRefusal  string
	checkedAt       time.Time

	// tcp is the assessment's.
	tcp      bool
	identity projection.Identity
	linger   time.Duration
	// advertisedAt is when any node last advertised the port, if ever. heldAt is when a caller was last known to have it.
	advertisedAt, heldAt time.Time
}

func (v *move) open() bool { return v.phase != closed }

func (v *move) used() bool { return !v.advertisedAt.IsZero() }

func (v *move) sought() bool { return v.listed && v.refusal == "" }

func (v *move) state() (State, string) {
	switch {
	case v.phase == advertised:
		return Moved, v.reason
	case !v.listed:
		return Closing, v.reason
	case v.refusal != "":
		return Refused, v.refusal
	case v.addressRefusal != "":
		return Refused, v.addressRefusal
	}
	return Waiting, v.reason
}

func (m *Manager) ensureMove(port snapshot.ViewPort) *move {
	i, found := slices.BinarySearchFunc(m.moves, port, func(v *move, port snapshot.ViewPort) int { return config.ComparePorts(v.ViewPort, port) })
	if !found {
		m.moves = slices.Insert(m.moves, i, &move{ViewPort: port})
	}
	return m.moves[i]
}

// findMove returns the first move that passes a test, or nil.
func (m *Manager) findMove(test func(*move) bool) *move {
	if i := slices.IndexFunc(m.moves, test); i >= 0 {
		return m.moves[i]
	}
	return nil
}

func (v *move) sameService(other *move) bool {
	return v.View == other.View && v.Service == other.Service
}

func (v *move) rivals(other *move) bool { return v.Port == other.Port && v.Service != other.Service }

// withdraw waits for nothing, so that the way back is always open. A service whose port has changed keeps the old
// one until the new one is ready, unless another service needs it: two that trade ports would wait for ever.
func (m *Manager) withdraw(now time.Time) {
	for _, v := range m.moves {
		if v.phase != advertised {
			continue
		}
		v.advertisedAt, v.heldAt, v.reason = now, now, ""
		if v.sought() {
			continue
		}
		next := m.findMove(func(other *move) bool { return other.sought() && v.sameService(other) })
		if next != nil && m.findMove(func(other *move) bool { return other.listed && v.rivals(other) }) == nil {
			v.reason = fmt.Sprintf("until port %d is ready", next.Port)
		} else {
			v.phase = offered
		}
	}
}

// openPorts gives a port to one service at a time.
func (m *Manager) openPorts() {
	for _, v := range m.moves {
		if v.open() || !v.sought() {
			continue
		}
		rival := m.findMove(func(other *move) bool { return other.open() && v.rivals(other) })
		if rival == nil {
			v.phase, v.reason = offered, "sidecars have not been offered the port yet"
		} else {
			v.reason = fmt.Sprintf("callers of view %s may still call %s at this port", rival.View, rival.Service)
		}
	}
}

// learn takes in what another node, or this one's last run, said at a time. It takes over each port that callers
// may have, since their sidecars can connect here.
func (m *Manager) learn(node NodeState, at time.Time) {
	m.unsaved = m.history.learn(node.History, at) || m.unsaved
	for _, theirs := range node.Views {
		if len(theirs.Callers) > 0 {
			m.ensureView(theirs.Name).callers.Learn(theirs.Callers, at)
		}
		for _, port := range theirs.Ports {
			if port.Use != nil {
				m.adopt(snapshot.ViewPort{View: theirs.Name, Service: port.Service, Port: port.Port}, *port.Use, at)
			}
		}
	}
}

func (m *Manager) adopt(port snapshot.ViewPort, use Use, at time.Time) {
	rivals := (&move{ViewPort: port}).rivals
	if m.findMove(func(other *move) bool { return other.used() && rivals(other) }) != nil {
		return
	}
	for _, other := range m.moves {
		if rivals(other) {
			other.phase = closed
		}
	}
	m.ensureView(port.View)
	v := m.ensureMove(port)
	if !v.used() {
		v.phase, v.identity, v.linger = max(v.phase, offered), use.Identity, max(v.linger, use.Linger)
	}
	v.advertisedAt, v.heldAt = wait.Later(v.advertisedAt, at.Add(-use.NamedAgo)), wait.Later(v.heldAt, at.Add(-use.HeldAgo))
}

// closePorts closes each port that nothing seeks, a linger after the last caller has been told.
func (m *Manager) closePorts(c survey) {
	now := time.Now()
	for _, v := range m.moves {
		if !v.open() || v.phase == advertised || v.sought() {
			continue
		}
		if v.reason = m.holder(v, c, now); v.reason != "" {
			v.heldAt = now
		} else if v.used() && now.Before(v.heldAt.Add(v.linger)) {
			v.reason = "callers' caches may have the port until " + v.heldAt.Add(v.linger).UTC().Format("15:04:05 MST")
		} else {
			v.phase, v.advertisedAt, v.heldAt = closed, time.Time{}, time.Time{}
		}
	}
	m.moves = slices.DeleteFunc(m.moves, func(v *move) bool { return !v.open() && !v.listed })
}

// holder says who may not know yet that a port has been withdrawn.
func (m *Manager) holder(v *move, c survey, now time.Time) string {
	if !v.used() {
		return ""
	}
	if node := c.nodeThatAdvertises(v.ViewPort); node != "" {
		return "node " + node + " still gives callers this port"
	}
	withdrawn := now.Sub(v.advertisedAt)
	if len(c.unanswered) > 0 && withdrawn < callerRemembered {
		return c.unanswered[0].String()
	}
	var behind []string
	for _, caller := range m.views[v.View].callers.List(callerRemembered) {
		if caller.Ago > withdrawn {
			behind = append(behind, caller.Address.String())
		}
	}
	if len(behind) > 0 {
		return "not fetched since the port was withdrawn: " + words.Examples(behind)
	}
	return ""
}

// advance advertises each port that is ready, and reports whether another round should follow at once.
func (m *Manager) advance(ctx context.Context, c survey) (again bool) {
	for _, v := range m.moves {
		was := v.phase
		if was == accepted {
			v.phase = offered
		}
		if v.phase != offered || !v.sought() {
			continue
		}
		// Another node has seen to the rest, and callers should get one answer from all.
		if v.used() && c.nodeThatAdvertises(v.ViewPort) != "" {
			m.advertise(v)
			continue
		}
		a := m.assessed[v.Service]
		if len(a.members) == 0 {
			v.reason, v.addressRefusal = noInstance, ""
			continue
		}
		if v.reason = cmp.Or(m.history.obstacle(v.ViewPort, c), c.obstacle(v.ViewPort, m.views[v.View].config)); v.reason != "" {
			continue
		}
		if was == accepted {
			m.advertise(v)
			continue
		}
		if v.addressRefusal == "" || time.Since(v.checkedAt) > recheckInterval {
			v.addressRefusal, v.checkedAt = m.checkAddresses(ctx, a).refusal(), time.Now()
		}
		if v.addressRefusal == "" {
			v.phase, v.reason, again = accepted, "sidecars are opening the port", true
		}
	}
	return again
}

func (m *Manager) advertise(v *move) {
	now := time.Now()
	for _, other := range m.moves {
		if other.phase == advertised && v.sameService(other) {
			other.phase, other.advertisedAt, other.heldAt = offered, now, now
		}
	}
	v.phase, v.advertisedAt, v.heldAt, v.reason, v.addressRefusal = advertised, now, now, "", ""
}

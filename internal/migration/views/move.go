package views

import (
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

// move is one service at one port in one view. It opens, is named, is withdrawn and closes, in that order.
type move struct {
	snapshot.ViewPort
	// wanted is what the config says, open what sidecars are offered, and named what callers are told.
	wanted, open, named bool
	// ready is set when a round finds nothing to wait for, and the next names the port. Envoy acknowledges a
	// listener just before its workers start to accept connections.
	ready bool
	// refusal is the assessment's. reason says what the move waits for, whether to be named or to close.
	refusal, reason string
	addressRefusal  string
	checkedAt       time.Time

	identity projection.Identity
	linger   time.Duration
	// namedAt is when any node last named the port, if ever. heldAt is when a caller was last known to have it.
	namedAt, heldAt time.Time
}

func (v *move) used() bool { return !v.namedAt.IsZero() }

func (v *move) sought() bool { return v.wanted && v.refusal == "" }

func (v *move) state() (State, string) {
	switch {
	case v.named:
		return Moved, v.reason
	case !v.wanted:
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
		if !v.named {
			continue
		}
		v.namedAt, v.heldAt, v.reason = now, now, ""
		if v.sought() {
			continue
		}
		next := m.findMove(func(other *move) bool { return other.sought() && v.sameService(other) })
		if v.named = next != nil && m.findMove(func(other *move) bool { return other.wanted && v.rivals(other) }) == nil; v.named {
			v.reason = fmt.Sprintf("until port %d is ready", next.Port)
		}
	}
}

// openPorts gives a port to one service at a time.
func (m *Manager) openPorts() {
	for _, v := range m.moves {
		if v.open || !v.sought() {
			continue
		}
		rival := m.findMove(func(other *move) bool { return other.open && v.rivals(other) })
		if v.open, v.reason = rival == nil, "sidecars have not been offered the port yet"; rival != nil {
			v.reason = fmt.Sprintf("callers of view %s may still call %s at this port", rival.View, rival.Service)
		}
	}
}

// learn takes in what another node, or this one's last run, said at a time. It takes over each port that callers
// may have, since their sidecars can connect here.
func (m *Manager) learn(node NodeState, at time.Time) {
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
		other.open = other.open && !rivals(other)
	}
	m.ensureView(port.View)
	v := m.ensureMove(port)
	if !v.used() {
		v.open, v.identity, v.linger = true, use.Identity, max(v.linger, use.Linger)
	}
	v.namedAt, v.heldAt = wait.Later(v.namedAt, at.Add(-use.NamedAgo)), wait.Later(v.heldAt, at.Add(-use.HeldAgo))
}

// closePorts closes each port that nothing seeks, a linger after the last caller has been told.
func (m *Manager) closePorts(c survey) {
	now := time.Now()
	for _, v := range m.moves {
		if !v.open || v.named || v.sought() {
			continue
		}
		if v.reason = m.holder(v, c, now); v.reason != "" {
			v.heldAt = now
		} else if v.used() && now.Before(v.heldAt.Add(v.linger)) {
			v.reason = "callers' caches may have the port until " + v.heldAt.Add(v.linger).UTC().Format("15:04:05 MST")
		} else {
			v.open, v.namedAt, v.heldAt = false, time.Time{}, time.Time{}
		}
	}
	m.moves = slices.DeleteFunc(m.moves, func(v *move) bool { return !v.open && !v.wanted })
}

// holder says who may not know yet that a port has been withdrawn.
func (m *Manager) holder(v *move, c survey, now time.Time) string {
	if !v.used() {
		return ""
	}
	if node := c.nodeThatNames(v.ViewPort); node != "" {
		return "node " + node + " still gives callers this port"
	}
	withdrawn := now.Sub(v.namedAt)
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

// advance names each port that is ready, and reports whether another round should follow at once.
func (m *Manager) advance(ctx context.Context, c survey) (again bool) {
	for _, v := range m.moves {
		wasReady := v.ready
		if v.ready = false; !v.open || v.named || !v.sought() {
			continue
		}
		// Another node has seen to the rest, and callers should get one answer from all.
		if v.used() && c.nodeThatNames(v.ViewPort) != "" {
			m.name(v)
			continue
		}
		a := m.assessed[v.Service]
		if len(a.members) == 0 {
			v.reason, v.addressRefusal = noInstance, ""
			continue
		}
		if v.reason = c.obstacle(v.ViewPort, m.views[v.View].config); v.reason != "" {
			continue
		}
		if wasReady {
			m.name(v)
			continue
		}
		if v.addressRefusal == "" || time.Since(v.checkedAt) > recheckInterval {
			v.addressRefusal, v.checkedAt = m.checkAddresses(ctx, a).refusal(), time.Now()
		}
		if v.addressRefusal == "" {
			v.ready, v.reason, again = true, "sidecars are opening the port", true
		}
	}
	return again
}

func (m *Manager) name(v *move) {
	now := time.Now()
	for _, other := range m.moves {
		if other.named && v.sameService(other) {
			other.named, other.namedAt, other.heldAt = false, now, now
		}
	}
	v.named, v.namedAt, v.heldAt, v.reason, v.addressRefusal = true, now, now, "", ""
}

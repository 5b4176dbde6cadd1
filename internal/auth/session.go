package auth

import (
	"context"
	"sync"
)

// session is a request or stream that lasts only while its caller keeps a role.
type session struct {
	caller *Caller
	role   Role
	cancel context.CancelCauseFunc
}

type sessions struct {
	mu   sync.Mutex
	open map[*session]struct{}
}

// hold checks a role, and returns a context that a reload cancels, with a refusal as its cause, by taking it away.
func (c *Caller) hold(ctx context.Context, role Role) (held context.Context, release func(), err error) {
	if err := c.Require(role); err != nil {
		return nil, nil, err
	}
	g := c.guard
	g.sessions.mu.Lock()
	defer g.sessions.mu.Unlock()
	// A reload since authentication has not seen this session.
	if err := c.stillHas(g.policy.Load(), role); err != nil {
		return nil, nil, c.refused(err)
	}
	held, cancel := context.WithCancelCause(ctx)
	s := &session{c, role, cancel}
	g.sessions.open[s] = struct{}{}
	listed := c.anonymous() && g.anonymous.note(c, role, "", false, 1)
	return held, func() {
		cancel(nil)
		if listed {
			g.anonymous.note(c, role, "", false, -1)
		}
		g.sessions.mu.Lock()
		defer g.sessions.mu.Unlock()
		delete(g.sessions.open, s)
	}, nil
}

// endRevoked follows every change to the policy or to the trusted authorities.
func (g *Guard) endRevoked() {
	g.sessions.mu.Lock()
	defer g.sessions.mu.Unlock()
	p := g.policy.Load()
	for s := range g.sessions.open {
		if err := s.caller.stillHas(p, s.role); err != nil {
			s.cancel(s.caller.refused(err))
			delete(g.sessions.open, s)
		}
	}
}

func (g *Guard) endSessionsOn(conn *limitedConn, cause error) {
	g.sessions.mu.Lock()
	defer g.sessions.mu.Unlock()
	for s := range g.sessions.open {
		if s.caller.conn == conn {
			s.cancel(cause)
		}
	}
}

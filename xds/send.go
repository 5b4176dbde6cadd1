package xds

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// send runs until nothing is due. It can block for as long as the client likes, and holds up no other stream.
func (st *stream) send() {
	for again := true; again; again = st.inbox.keepSending() {
		if err := st.sendDue(); err != nil {
			st.end(err)
			return
		}
	}
}

func (st *stream) sendDue() error {
	if err := st.server.passGate(st.ctx); err != nil {
		return err
	}
	messages, err := st.due()
	for _, message := range messages {
		if message != nil && err == nil {
			err = st.wire.SendMsg(message)
		}
	}
	return err
}

func (s *Server) passGate(ctx context.Context) error {
	gate := s.opts.Gate
	if gate.Ready() || s.opts.MaxGateWait == 0 {
		return gate.Wait(ctx)
	}
	limited, cancel := context.WithTimeout(ctx, s.opts.MaxGateWait)
	defer cancel()
	if gate.Wait(limited) != nil && ctx.Err() == nil {
		return status.Errorf(codes.Unavailable, "this server is not ready: %s", gate.Reason())
	}
	return ctx.Err()
}

// due returns the next response of each type, in the order in which a proxy must receive them.
func (st *stream) due() (messages [snapshot.TypeCount]*message, err error) {
	st.proxy.mu.Lock()
	defer st.proxy.mu.Unlock()
	if err := st.ctx.Err(); err != nil {
		return messages, err
	}
	// A request handled since the gate was passed may have closed it. The inbox stays woken, for another try.
	if !st.server.opts.Gate.Ready() {
		return messages, nil
	}
	st.takeChanges()
	for t, sub := range st.subs {
		if sub != nil && sub.isDue() {
			messages[t] = sub.respond()
		}
	}
	return messages, nil
}

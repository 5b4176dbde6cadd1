package peer

import (
	"context"
	"net/http"
	"slices"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
)

const decisionsRoute = routePrefix + "rollcall/decisions"

// decisionExchange is a request with all of a node's decisions, and a reply with those that supersede or add to them.
// Decisions are few and seldom change.
type decisionExchange struct {
	Decisions []registry.Decision `json:"decisions,omitempty"`
}

func (c *Cluster) takeDecisions(request decisionExchange, origin registry.Origin) decisionExchange {
	c.adoptDecisions(request.Decisions, origin)
	theirs := make(map[string]registry.Decision, len(request.Decisions))
	for _, decision := range request.Decisions {
		theirs[decision.Name] = decision
	}
	return decisionExchange{slices.DeleteFunc(c.Registry.Decisions().List(""), func(ours registry.Decision) bool {
		return !ours.Supersedes(theirs[ours.Name])
	})}
}

func (c *Cluster) adoptDecisions(decisions []registry.Decision, origin registry.Origin) {
	if _, err := c.Registry.Decisions().Adopt(decisions...); err != nil {
		c.log.Warn("refused a peer's decision", zap.String("peer", origin.Actor), zap.Error(err))
	}
}

// exchangeDecisions leaves both nodes with the same decisions, unless the peer's release has none.
func (l *link) exchangeDecisions(ctx context.Context) error {
	reply, origin, err := call[decisionExchange](ctx, l, decisionsRoute, decisionExchange{l.Registry.Decisions().List("")}, sendTimeout)
	if client.HasStatus(err, http.StatusNotFound) {
		return nil
	}
	l.adoptDecisions(reply.Decisions, origin)
	return err
}

// sendDecisions passes on each change at once. reconcile makes up for any that is missed.
func (l *link) sendDecisions(ctx context.Context, changed <-chan struct{}) error {
	for wait.Until(ctx, changed) {
		changed = l.Registry.Decisions().Changed()
		if err := l.exchangeDecisions(ctx); err != nil {
			return err
		}
	}
	return ctx.Err()
}

package peer

import (
	"context"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

func (c *Cluster) unregistered(instance *registry.Instance) bool {
	return c.isUnregistered != nil && c.isUnregistered(instance) && c.Registry.Registered(instance.Key) == nil
}

// cancelUnregistered takes back what a starting Java server copied and should not have.
//
// It reads a peer's list as any client does, and gives each instance a lease. Those that send no heartbeats then put
// it into self-preservation, in which it would list them for ever. They are in its delta for three minutes.
func (l *link) cancelUnregistered(ctx context.Context) {
	if l.isUnregistered == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	var delta codec.List
	body, _, err := l.server.List(ctx, "apps/delta", nil)
	if err == nil {
		delta, err = codec.DecodeList(body)
	}
	if err != nil {
		l.log.Debug("cannot read a peer's delta", zap.Stringer("peer", l.server), zap.Error(err)) // as while it starts
	}
	for _, sent := range delta.Instances {
		if sent.Action != codec.Deleted && l.unregistered(sent.Instance) {
			l.enqueue(task{key: sent.Instance.Key, what: sendCancel})
		}
	}
}

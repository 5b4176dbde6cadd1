package node

import (
	"context"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry"
)

// eventLogBacklog is how far the log may fall behind. Past it events go unlogged, so a stalled log stalls no client.
const eventLogBacklog = 4096

// logEvents logs each change that an operator would want to find later.
func (n *node) logEvents() {
	backlog := make(chan *registry.Event, eventLogBacklog)
	var unlogged atomic.Int64
	n.closers = append(n.closers, n.registry.Follow(nil, func(event registry.Event) {
		if !n.newsworthy(event) {
			return
		}
		select {
		case backlog <- new(event):
		default:
			unlogged.Add(1)
		}
	}))
	n.spawn(func(ctx context.Context) {
		for ctx.Err() == nil || len(backlog) > 0 {
			select {
			case <-ctx.Done():
			case event := <-backlog:
				n.logEvent(event)
				if len(backlog) == 0 && unlogged.Load() > 0 {
					n.log.Warn("changes came faster than they could be logged", zap.Int64("unlogged", unlogged.Swap(0)))
				}
			}
		}
	})
}

// newsworthy leaves out the first load from etcd, silences, bare tombstones, and registrations that repeat the last.
func (n *node) newsworthy(event registry.Event) bool {
	switch {
	case n.loaded != nil && !event.Origin.Source.Local() && !isClosed(n.loaded):
		return false
	case !event.ChangesRecord() || event.Kind == registry.Reconciled:
		return false
	case event.Before == nil || event.After == nil:
		return event.Before != event.After
	default:
		return event.Kind != registry.Registered || event.Before.Status != event.After.Status ||
			event.Before.IPAddr != event.After.IPAddr || event.Before.Port != event.After.Port
	}
}

func (n *node) logEvent(event *registry.Event) {
	fields := []zap.Field{zap.String("app", event.Record.App), zap.String("id", event.Record.ID)}
	if event.After != nil {
		fields = append(fields, zap.String("status", string(event.After.Status)))
	}
	fields = append(fields, zap.String("source", string(event.Origin.Source)))
	if event.Origin.Actor != "" {
		fields = append(fields, zap.String("by", event.Origin.Actor))
	}
	if event.Origin.Addr != "" {
		fields = append(fields, zap.String("from", event.Origin.Addr))
	}
	n.log.Info(string(event.Kind), fields...)
}

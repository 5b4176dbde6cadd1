package server

import (
	"context"
	"sync/atomic"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/rollcall-mesh/rollcall/registry"
)

// eventLogBacklog is how far the log may fall behind. Past it events go unlogged, so a stalled log stalls no client.
const eventLogBacklog = 4096

// logEvents logs each change that an operator would want to find later.
func (n *node) logEvents(log *zap.Logger) {
	backlog := make(chan *change, eventLogBacklog)
	var unlogged atomic.Int64
	n.registry.Follow(nil, func(event registry.Event) {
		if !n.newsworthy(event) {
			return
		}
		select {
		case backlog <- changeOf(event):
		default:
			unlogged.Add(1)
		}
	})
	n.spawn(func(ctx context.Context) {
		for ctx.Err() == nil || len(backlog) > 0 {
			select {
			case <-ctx.Done():
			case c := <-backlog:
				log.Info(string(c.kind), zap.Inline(c))
				if len(backlog) == 0 && unlogged.Load() > 0 {
					log.Warn("changes came faster than they could be logged", zap.Int64("unlogged", unlogged.Swap(0)))
				}
			}
		}
	})
}

// newsworthy leaves out the first load from etcd, silences, bare tombstones, and registrations that repeat the last.
func (n *node) newsworthy(event registry.Event) bool {
	switch {
	case n.inFirstLoad(event):
		return false
	case !event.ChangesRecord() || event.Kind == registry.Reconciled:
		return false
	case event.Before == nil && event.After == nil:
		// An override can outlast its lease.
		return event.Kind == registry.Overridden || event.Kind == registry.OverrideRemoved || event.Origin.Source == registry.FromOperator
	case event.Before == nil || event.After == nil:
		return true
	default:
		return event.Kind != registry.Registered || event.Before.Status != event.After.Status ||
			event.Before.IPAddr != event.After.IPAddr || event.Before.Port != event.After.Port
	}
}

// change is what is logged of an event. Its status is empty once the instance is gone.
type change struct {
	kind   registry.EventKind
	key    registry.Key
	status registry.Status
	origin registry.Origin
}

func changeOf(event registry.Event) *change {
	c := &change{kind: event.Kind, key: event.Key, origin: event.Origin}
	if event.After != nil {
		c.status = event.After.Status
	}
	return c
}

func (c *change) MarshalLogObject(line zapcore.ObjectEncoder) error {
	for _, field := range [...][2]string{
		{"app", c.key.App}, {"id", c.key.ID}, {"status", string(c.status)},
		{"source", string(c.origin.Source)}, {"by", c.origin.Actor}, {"from", c.origin.Addr},
	} {
		if field[1] != "" {
			line.AddString(field[0], field[1])
		}
	}
	return nil
}

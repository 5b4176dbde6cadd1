package peer

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/client"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

const (
	// javaLag is how far a Java server's list can be behind a write: 30 s in a queue, and 30 s in its cache.
	javaLag = time.Minute
	// identifyInterval is how soon a Rollcall node is noticed that took a Java node's address between two requests.
	identifyInterval = 30 * time.Second
)

var errReplaced = errors.New("the peer is no longer a Java server")

// pullJava copies the peer's registry until this node is synced. After that, as in Eureka,
// heartbeats repair it: a list carries no versions, so one from a cache would undo later writes.
func (l *link) pullJava(ctx context.Context) error {
	for warned := false; ; {
		interval := identifyInterval
		if !l.start.isSynced() {
			// A server that refuses reads while it starts still takes batches, so the session goes on.
			if err := l.start.copyFrom(l, func() (bool, error) { return l.copyJava(ctx) }); err != nil && !warned && ctx.Err() == nil {
				warned = true
				l.log.Warn("cannot copy a peer's registry", zap.Stringer("peer", l.server), zap.Error(err))
			}
			interval = reconcileInterval
		}
		if !wait.For(ctx, interval) {
			return ctx.Err()
		}
		if found, err := l.identify(ctx); err != nil {
			return err
		} else if found != java {
			return errReplaced
		}
		l.cancelUnregistered(ctx)
	}
}

func (l *link) copyJava(ctx context.Context) (serving bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	ctx, peerIP := client.TraceIP(ctx)
	list, err := l.server.Fetch(ctx)
	if err != nil {
		return false, err
	}
	if len(list.Rejected) > 0 {
		l.log.Warn("a peer lists instances that cannot be read, which are left out", zap.Stringer("peer", l.server),
			zap.Int("instances", len(list.Rejected)), zap.NamedError("first", list.Rejected[0]))
	}
	l.importList(list, l.origin(peerIP()))
	return len(list.Instances) > 0, nil
}

func (c *Cluster) importList(list codec.List, origin registry.Origin) {
	listed := make(map[registry.Key]bool, len(list.Instances))
	for _, sent := range list.Instances {
		if c.unregistered(sent.Instance) {
			continue
		}
		listed[sent.Instance.Key] = true
		own := c.Registry.State(sent.Instance.Key)
		if own.Lapsed {
			c.refusals.Note(own.Key, origin, c.importNew(own, sent, origin))
			continue
		}
		restored := own.Assumed && c.Downtime > 0
		if !restored && sent.Instance.LastDirty <= own.Registration.Instance.LastDirty {
			c.seedOverride(own.Key, sent.Override, origin)
			continue // etcd or a Rollcall peer supplied it, and is fresher than Java's cache
		}
		// Java had heard of the stored override, so if it shows another, that was set while this node was stopped.
		if restored && own.Override.Version.At().Before(c.startedAt.Add(-c.Downtime-javaLag)) {
			c.backdateOverride(own.Record, sent.Override, origin)
		}
		_ = c.takeRegistration(sent, origin) // only a new instance can be refused
	}
	for _, entry := range c.Registry.Registrations() {
		if len(listed) > 0 && !listed[entry.Key] {
			c.lapseIfStale(entry.Key, origin)
		}
	}
}

// importNew dates a registration by its client's timestamp, so that a cancel which the list is too old to show
// still ends it, here or on a Rollcall peer.
func (c *Cluster) importNew(own registry.State, sent codec.Decoded, origin registry.Origin) error {
	dirty := min(max(sent.Instance.LastDirty, 1), time.Now().UnixMilli())
	version := registry.Version{Time: time.UnixMilli(dirty).UnixNano(), Node: c.id}
	if own.Cancelled.After(version) && time.Since(own.Cancelled.At()) > javaLag {
		version.Time = own.Cancelled.Time + 1
	}
	record := registry.Record{Key: own.Key, Registration: registry.Registration{Version: version, Instance: sent.FromServer(), From: origin.Addr}}
	if sent.Override != "" {
		record.Override = registry.Override{Version: version, Status: sent.Override, By: origin}
	}
	// Java lists an instance for minutes after its lease has lapsed here. Its RenewedAt is ahead only while heartbeats come.
	if own.Registered() && sent.Instance.LastDirty <= own.Registration.Instance.LastDirty && !sent.RenewedAt.After(time.Now()) {
		return nil
	}
	return c.Registry.Adopt(registry.State{Record: record, Liveness: registry.Liveness{Assumed: true}}, origin)
}

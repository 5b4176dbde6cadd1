package peer

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// javaTaskLife is when Eureka gives up on a cancel or a heartbeat. Neither says when it happened, so a late
// one would end a newer lease, or prolong a dead one.
const javaTaskLife = 30 * time.Second

func encode(entry *registry.Entry) json.RawMessage {
	return codec.Style{Format: codec.JSON}.AppendBareInstance(nil, codec.Item{Entry: entry})
}

// itemsFor describes an instance as it is now, not as it was when queued, so merging cannot reorder anything.
func itemsFor(t task, entry *registry.Entry) (items []item) {
	fresh := time.Since(t.at) < javaTaskLife
	// Before a new lease's registration, a cancel clears the last one's override.
	if t.what&sendCancel != 0 && fresh && (entry == nil || t.what&sendRegistration != 0) {
		items = append(items, item{App: t.key.App, ID: t.key.ID, Action: actionCancel})
	}
	if entry == nil {
		return items
	}
	add := func(it item) {
		it.App, it.ID, it.Dirty = entry.App, entry.ID, &entry.LastDirty
		items = append(items, it)
	}
	if t.what&sendRegistration != 0 {
		add(item{Action: actionRegister, Status: entry.Status, Instance: encode(entry)})
	}
	switch {
	case t.what&sendOverride == 0:
	case entry.Override != "":
		add(item{Action: actionSetOverride, Status: entry.Override})
	case entry.StatusMasked:
		add(item{Action: actionRemoveOverride, Status: registry.Unknown}) // which has the client register its own
	default:
		add(item{Action: actionRemoveOverride, Status: entry.Status})
	}
	if t.what&sendHeartbeat != 0 && fresh {
		add(item{Action: actionHeartbeat, Status: entry.Status, Override: entry.Override})
	}
	return items
}

func (l *link) sendJava(ctx context.Context, tasks []task) error {
	request := batch{Items: []item{}}
	for _, t := range tasks {
		request.Items = append(request.Items, itemsFor(t, l.entryToSend(t))...)
	}
	reply, origin, err := call[batchReply](ctx, l, batchRoute, request, sendTimeout)
	if err != nil {
		return err
	}
	if len(reply.Results) != len(request.Items) {
		return fmt.Errorf("%s answered %d of a batch's %d items", l.server, len(reply.Results), len(request.Items))
	}
	for i, it := range request.Items {
		switch answer := reply.Results[i]; {
		case answer.Code == http.StatusNotFound && (it.Action == actionHeartbeat || it.Action == actionSetOverride):
			l.enqueue(task{key: it.key(), what: sendRegistration})
		case answer.Code == http.StatusConflict && l.Registry.Registered(it.key()) != nil:
			newer, err := codec.DecodeBareInstance(answer.Instance)
			if err == nil {
				err = l.takeRegistration(newer, origin)
			}
			if err != nil {
				l.log.Warn("cannot take a peer's newer record", zap.Stringer("peer", l.server), zap.Stringer("instance", it.key()), zap.Error(err))
			}
		}
	}
	return nil
}

package peer

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

const batchRoute = routePrefix + "batch"

// The actions of Eureka's protocol.
const (
	actionRegister       = "Register"
	actionHeartbeat      = "Heartbeat"
	actionCancel         = "Cancel"
	actionSetOverride    = "StatusUpdate"
	actionRemoveOverride = "DeleteStatusOverride"
)

type batch struct {
	Items []item `json:"replicationList"`
}

// item may have no further field, since one that Java does not know fails the whole batch.
type item struct {
	App      string          `json:"appName"`
	ID       string          `json:"id"`
	Dirty    *int64          `json:"lastDirtyTimestamp,omitempty"`
	Override registry.Status `json:"overriddenStatus,omitempty"`
	Status   registry.Status `json:"status,omitempty"`
	Instance json.RawMessage `json:"instanceInfo,omitempty"`
	Action   string          `json:"action"`
}

func (i item) key() registry.Key { return registry.NewKey(i.App, i.ID) }

// batchReply answers each item, in order.
type batchReply struct {
	Results []result `json:"responseList"`
}

type result struct {
	Code     int             `json:"statusCode"`
	Instance json.RawMessage `json:"responseEntity,omitempty"`
}

// noWait is a context that is over, so a write is applied and queued for storage without waiting for it.
// Spring gives a whole batch 200 ms, and sends it again if that passes.
var noWait = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()

func (c *Cluster) takeBatch(request batch, origin registry.Origin) batchReply {
	reply := batchReply{Results: make([]result, len(request.Items))}
	var refusal error
	sentBack := map[registry.Key]bool{} // a small batch must not be able to ask for one large instance many times
	for i, it := range request.Items {
		var err error
		if reply.Results[i], err = c.takeItem(it, origin, sentBack); errors.Is(err, registry.ErrNotFound) {
			reply.Results[i].Code = http.StatusNotFound
		} else if err != nil {
			reply.Results[i].Code, refusal = http.StatusBadRequest, err
		}
	}
	if refusal != nil {
		c.log.Warn("refused part of a peer's batch", zap.String("from", origin.Addr), zap.Error(refusal))
	}
	return reply
}

func (c *Cluster) takeItem(it item, origin registry.Origin, sentBack map[registry.Key]bool) (result, error) {
	key, ok := it.key(), result{Code: http.StatusOK}
	if key.App == "" || key.ID == "" || len(key.App) > codec.MaxNameBytes || len(key.ID) > codec.MaxNameBytes {
		return result{}, errors.New("an item's appName or id is missing or too long")
	}
	switch it.Action {
	case actionRegister:
		sent, err := codec.DecodeBareInstance(it.Instance)
		if err != nil {
			return result{}, err
		}
		return ok, c.takeRegistration(sent, origin)
	case actionHeartbeat:
		return c.takeHeartbeat(it, origin, sentBack)
	case actionCancel:
		return ok, c.Registry.Cancel(noWait, key, origin)
	case actionSetOverride:
		if !codec.IsStatus(it.Status) {
			return result{}, errors.New("a StatusUpdate has no known status")
		}
		return ok, c.Registry.CopyOverride(key, it.Status, origin)
	case actionRemoveOverride:
		return ok, c.takeRemoval(key, it.Status, origin)
	default:
		return result{}, errors.New("an item has no known action")
	}
}

func (c *Cluster) takeRegistration(sent codec.Decoded, origin registry.Origin) error {
	instance := sent.FromServer()
	if c.Registry.Record(instance.Key).Override.Status != "" && sent.Override == "" {
		// Java forgets overrides when it restarts or evicts, and would put a drained instance back in service.
		defer c.remindJava(instance.Key)
	}
	if held := c.Registry.Registered(instance.Key); held != nil {
		if held.LastDirty == instance.LastDirty && instance.StatusMasked && !held.StatusMasked {
			instance.Status, instance.StatusMasked = held.Instance.Status, false
		}
		if held.IPAddr == instance.IPAddr && held.HostName == instance.HostName && isLocal(origin.Addr) {
			origin.Addr = held.Registrant // a Java node on this host does not make a remote registrant local
		}
		// Batches come twice, and an instance that this node sent comes back in the replies to heartbeats.
		if *held.Instance == *instance && held.Metadata == instance.Metadata {
			c.Registry.Renew(instance.Key, origin)
			c.seedOverride(instance.Key, sent.Override, origin)
			return nil
		}
	}
	return c.Registry.Register(noWait, instance, sent.Override, origin)
}

func (c *Cluster) remindJava(key registry.Key) {
	for _, l := range c.links {
		if l.currentKind() == java {
			l.enqueue(task{key: key, what: sendOverride})
		}
	}
}

// takeHeartbeat answers 404 to be sent the instance, and 409 with this node's if that is the newer.
func (c *Cluster) takeHeartbeat(it item, origin registry.Origin, sentBack map[registry.Key]bool) (result, error) {
	held := c.Registry.Renew(it.key(), origin)
	if held == nil {
		return result{}, registry.ErrNotFound
	}
	if it.Dirty != nil && *it.Dirty < held.LastDirty {
		if sentBack[held.Key] {
			return result{Code: http.StatusOK}, nil
		}
		sentBack[held.Key] = true
		return result{Code: http.StatusConflict, Instance: encode(held)}, nil
	}
	if codec.IsStatus(it.Override) && it.Override != registry.Unknown {
		c.seedOverride(held.Key, it.Override, origin)
	}
	if it.Dirty != nil && *it.Dirty > held.LastDirty || held.StatusMasked && held.Override == "" && it.Status != held.Status {
		return result{}, registry.ErrNotFound
	}
	return result{Code: http.StatusOK}, nil
}

// takeRemoval is told the status that Java now shows. UNKNOWN makes the client register its own; any other stays.
func (c *Cluster) takeRemoval(key registry.Key, shown registry.Status, origin registry.Origin) error {
	if held := c.Registry.Registered(key); held != nil && held.StatusMasked && codec.IsStatus(shown) && shown != registry.Unknown {
		instance := *held.Instance
		instance.Status, instance.StatusMasked = shown, false
		origin.Addr = held.Registrant
		if err := c.Registry.Register(noWait, &instance, "", origin); err != nil {
			return err
		}
	}
	return c.Registry.CopyOverride(key, "", origin)
}

// seedOverride takes an override that came in passing, which may be stale, only for an instance that has had none.
func (c *Cluster) seedOverride(key registry.Key, status registry.Status, origin registry.Origin) {
	if record := c.Registry.Record(key); !record.OverrideWritten() {
		c.backdateOverride(record, status, origin)
	}
}

// backdateOverride sets an override of unknown age so that any change which a Rollcall peer has seen still wins.
func (c *Cluster) backdateOverride(record registry.Record, status registry.Status, origin registry.Origin) {
	if record.Registered() && record.Override.Status != status {
		version := registry.Version{Time: record.Latest().Time + 1, Node: c.id}
		c.Registry.Apply(registry.Record{Key: record.Key, Override: registry.Override{Version: version, Status: status, By: origin}}, origin)
	}
}

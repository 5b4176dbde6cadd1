package eureka

import (
	"net/http"

	"github.com/rollcall-mesh/rollcall/internal/refusal"
	"github.com/rollcall-mesh/rollcall/registry"
)

// Action is what a request wants to do.
type Action uint8

// The actions that routes ask for.
const (
	Read Action = iota
	Register
	Renew
	Cancel
	ChangeStatus
	EditMetadata
	Replicate
)

// Need is what a caller must be allowed.
type Need struct {
	Action Action
	// List marks a Read of instances that the caller may keep and call. It is not set for the status pages,
	// nor for one instance, which is how clients check their own registration.
	List bool
	// Key is set for a write to an instance. A registration is asked about twice: with the app alone before
	// its body is read, then in full.
	Key registry.Key
	// Sent is the instance being registered, and Stored the one that the registry has. Either may be nil.
	Sent, Stored *registry.Instance
}

// readNeed describes a read of a resource, given the path that follows its name.
func readNeed(resource string, p path) Need {
	p.next()
	return Need{Action: Read, List: resource == "apps" && p.done() || resource == "vips" || resource == "svips"}
}

// Authorize returns the caller's name, empty if anonymous, or a refusal. An error that is no *Refusal is a 403.
// It runs on every heartbeat.
type Authorize func(r *http.Request, need Need) (actor string, err error)

// Refusal is an error with its own HTTP status.
type Refusal = refusal.Error

// admit runs the hooks up to RefuseReads. It returns the origin of the request's writes, if it is allowed.
func (h *Handler) admit(r *http.Request, need Need) (origin registry.Origin, err error) {
	origin = registry.Origin{Source: registry.FromClient, Addr: callerIP(r)}
	need.Stored = h.stored(need.Key)
	if origin.Actor, err = h.authorize(r, need); err != nil {
		return origin, err
	}
	if h.opts.CatchUp != nil && need.dependsOnOtherNodes() {
		if err := h.opts.CatchUp(r.Context(), need.Action != Read && need.Stored == nil); err != nil {
			return origin, &Refusal{Status: http.StatusServiceUnavailable, Message: err.Error()}
		}
		// An instance that has only now arrived may serve names that the caller has no right to.
		if arrived := h.stored(need.Key); arrived != nil && arrived != need.Stored {
			need.Stored = arrived
			origin.Actor, err = h.authorize(r, need)
			return origin, err
		}
	}
	if need.List {
		for _, onFetch := range h.opts.OnFetch {
			onFetch(r)
		}
	}
	if need.Action == Read && h.opts.RefuseReads != nil {
		if err := h.opts.RefuseReads(); err != nil {
			return origin, refusal.Of(err)
		}
	}
	return origin, nil
}

func (n Need) dependsOnOtherNodes() bool {
	switch n.Action {
	case Register, Replicate:
		return false
	case Renew, Cancel:
		return n.Stored == nil
	default:
		return true
	}
}

func (h *Handler) stored(key registry.Key) *registry.Instance {
	if key.ID != "" {
		if entry := h.opts.Registry.Get(key); entry != nil {
			return entry.Instance
		}
	}
	return nil
}

func (h *Handler) authorize(r *http.Request, need Need) (actor string, err error) {
	if h.opts.Authorize == nil {
		return "", nil
	}
	if actor, err = h.opts.Authorize(r, need); err == nil {
		return actor, nil
	}
	if h.opts.OnDenied != nil {
		h.opts.OnDenied()
	}
	return "", refusal.Of(err)
}

// beforeWrite needs the request's body to have been read, since only then does net/http notice a hang-up.
func (h *Handler) beforeWrite(r *http.Request) error {
	if h.opts.BeforeWrite == nil {
		return nil
	}
	return h.opts.BeforeWrite(r.Context())
}

package eureka

import (
	"errors"
	"net/http"
	"slices"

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

// VIPNames returns the service names in the VIP and secure VIP lists of both instances.
func (n Need) VIPNames() []string {
	var names []string
	for _, instance := range [...]*registry.Instance{n.Sent, n.Stored} {
		if instance != nil {
			names = slices.Concat(names, registry.VIPNames(instance.VIPAddress), registry.VIPNames(instance.SecureVIPAddress))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Authorize returns the caller's name, empty if anonymous, or a refusal. An error that is no *Refusal is a 403.
// It runs on every heartbeat.
type Authorize func(r *http.Request, need Need) (actor string, err error)

// Refusal is an error with its own HTTP status.
type Refusal struct {
	Status  int
	Message string
	// Challenge, if set, is sent as WWW-Authenticate.
	Challenge string
	// Close ends the connection, where only a new handshake can bring the certificate that is needed.
	Close bool
}

func (r *Refusal) Error() string { return r.Message }

// Answer writes the refusal as a reply.
func (r *Refusal) Answer(w http.ResponseWriter) {
	if r.Challenge != "" {
		w.Header().Set("WWW-Authenticate", r.Challenge)
	}
	if r.Close {
		w.Header().Set("Connection", "close")
	}
	http.Error(w, r.Message, r.Status)
}

// AsRefusal is an error's Refusal, or else a 403 with its text.
func AsRefusal(err error) *Refusal {
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	return &Refusal{Status: http.StatusForbidden, Message: err.Error()}
}

// admit returns the origin of the request's writes, if it is allowed.
func (h *Handler) admit(r *http.Request, need Need) (registry.Origin, error) {
	origin := registry.Origin{Source: registry.FromClient, Addr: callerIP(r)}
	if h.opts.Authorize == nil {
		return origin, nil
	}
	if need.Key.ID != "" {
		if stored := h.opts.Registry.Get(need.Key); stored != nil {
			need.Stored = stored.Instance
		}
	}
	var err error
	if origin.Actor, err = h.opts.Authorize(r, need); err != nil {
		return origin, AsRefusal(err)
	}
	return origin, nil
}

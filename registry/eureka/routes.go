package eureka

import (
	"io"
	"net/http"
	"net/url"
	"strings"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

var (
	errNoRoute = &Refusal{Status: http.StatusNotFound, Message: "no such Eureka route"}
	errMethod  = &Refusal{Status: http.StatusMethodNotAllowed, Message: "this Eureka route does not take that method"}
	errNoPeers = &Refusal{Status: http.StatusNotFound, Message: "this node has no peers, so it takes no replication"}
	errNoASG   = &Refusal{Status: http.StatusBadRequest,
		Message: "an auto scaling group's status lives in AWS, which Rollcall does not call: set the status of its instances"}
)

func (h *Handler) route(w http.ResponseWriter, r *http.Request) error {
	p, ok := belowBase(r.URL, h.opts.Prefix)
	if !ok && h.Owns(r) {
		return h.readRecent(w, r)
	} else if !ok {
		return errNoRoute
	}
	resource := p.next()
	if resource == "peerreplication" {
		return h.replicate(w, r, p)
	}
	if isRead(r) {
		if _, err := h.admit(r, readNeed(resource, p)); err != nil {
			return err
		}
		return h.routeRead(w, r, resource, p)
	}
	switch resource {
	case "apps":
		return h.routeWrite(w, r, p)
	case "asg":
		if _, err := h.admit(r, Need{Action: ChangeStatus}); err != nil {
			return err
		}
		return errNoASG
	case "instances", "vips", "svips", "status":
		return errMethod
	default:
		return errNoRoute
	}
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

func (h *Handler) replicate(w http.ResponseWriter, r *http.Request, p path) error {
	origin, err := h.admit(r, Need{Action: Replicate})
	if err != nil {
		return err
	}
	if h.opts.Replication == nil {
		return errNoPeers
	}
	origin.Source = registry.FromPeer
	return h.opts.Replication(w, r, p.tail(), origin)
}

func (h *Handler) forward(w http.ResponseWriter, r *http.Request, origin registry.Origin) error {
	p, _ := belowBase(&url.URL{Path: r.URL.Path, RawPath: r.URL.EscapedPath()}, h.opts.Prefix)
	return h.opts.Forward(w, r, strings.TrimLeft(p.rest, "/"), origin)
}

func (h *Handler) routeRead(w http.ResponseWriter, r *http.Request, resource string, p path) error {
	switch {
	case resource == "apps":
		switch app := p.next(); {
		case app == "":
			return h.readAll(w, r)
		case !p.done():
			return h.readInstance(w, r, p.key(app, h.opts.Lists.Get))
		case app == "delta":
			return h.readDelta(w, r)
		default:
			return h.readApp(w, r, app)
		}
	case resource == "instances" && !p.done():
		return h.readInstance(w, r, p.key("", h.opts.Lists.Get))
	case (resource == "vips" || resource == "svips") && !p.done():
		return h.readVIP(w, r, p.tail(), resource == "svips")
	case resource == "status" && p.done():
		return h.readStatus(w, r)
	default:
		return errNoRoute
	}
}

func (h *Handler) routeWrite(w http.ResponseWriter, r *http.Request, p path) error {
	app := p.next()
	if app != "" && p.done() && r.Method == http.MethodPost {
		return h.register(w, r, registry.NewKey(app, "").App)
	}
	if p.done() {
		return errMethod
	}
	key, part := h.target(app, p)
	var action Action
	switch put, del := r.Method == http.MethodPut, r.Method == http.MethodDelete; {
	case part == "" && put:
		action = Renew
	case part == "" && del:
		action = Cancel
	case part == "status" && (put || del):
		action = ChangeStatus
	case part == "metadata" && put:
		action = EditMetadata
	default:
		return errMethod
	}
	origin, err := h.admit(r, Need{Action: action, Key: key})
	if err != nil {
		return err
	}
	if action != Renew {
		if codec.CheckKey(key) != nil {
			return registry.ErrNotFound
		}
		key = registry.Key{App: strings.Clone(key.App), ID: strings.Clone(key.ID)} // or a record would keep the whole URL
		_, _ = io.CopyN(io.Discard, r.Body, codec.MaxBody)                         // a body means nothing here
		if err := h.beforeWrite(r); err != nil {
			return err
		}
	}
	if h.opts.Forward != nil {
		return h.forward(w, r, origin)
	}
	switch action {
	case Renew:
		return h.renew(r, key, origin)
	case Cancel:
		return h.opts.Registry.Cancel(r.Context(), key, origin)
	case ChangeStatus:
		return h.changeStatus(r, key, origin)
	default:
		return h.editMetadata(r, key, origin)
	}
}

// target returns the instance that a write is for, and which part of it, if not the whole.
// An id may itself end in "/status", but never hides another instance's status route.
func (h *Handler) target(app string, p path) (key registry.Key, part string) {
	get := h.opts.Registry.Get
	whole := p.key(app, get)
	if before, last := p.cutLast(); last == "status" || last == "metadata" {
		if owner := before.key(app, get); get(owner) != nil || get(whole) == nil {
			return owner, last
		}
	}
	return whole, ""
}

package eureka

import (
	"net/http"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

// ready refuses a read while the node warms up. On a 503 clients keep their copy and try their next server,
// whereas Eureka's 403 on a delta makes them ask for everything first.
func (h *Handler) ready(w http.ResponseWriter) error {
	err := h.opts.Gate.Err()
	if err == nil {
		return nil
	}
	h.opts.Lists.Withheld()
	w.Header().Set("Retry-After", "5")
	return &Refusal{Status: http.StatusServiceUnavailable, Message: err.Error()}
}

func (h *Handler) readAll(w http.ResponseWriter, r *http.Request) error {
	if isFollower(r) {
		return h.answerFollower(w, r, h.opts.Lists.FullWithCursor)
	}
	if err := h.ready(w); err != nil {
		return err
	}
	if h.wouldLoseTargets(r) {
		return errNothingYet
	}
	listed, err := h.listsFor(r)
	if err != nil {
		return err
	}
	h.servedFull.Store(true)
	sendList(w, r, listed.Full())
	return nil
}

func (h *Handler) readDelta(w http.ResponseWriter, r *http.Request) error {
	if isFollower(r) {
		return h.answerFollower(w, r, func() (*lists.Reply, lists.Position) { return h.opts.Lists.DeltaSince(r.Header.Get(lists.SinceHeader)) })
	}
	if !h.servedFull.Load() {
		h.noteEarlyDelta(r)
	}
	if err := h.ready(w); err != nil {
		return err
	}
	listed, err := h.listsFor(r)
	if err != nil {
		return err
	}
	sendList(w, r, listed.Delta())
	return nil
}

func (h *Handler) readApp(w http.ResponseWriter, r *http.Request, name string) error {
	if err := h.ready(w); err != nil {
		return err
	}
	app := registry.NewKey(name, "").App
	reply := h.appAnywhere(r, app)
	if reply == nil {
		reply = h.appAnywhere(r, plusAsSpace(app))
	}
	if reply == nil {
		return registry.ErrNotFound
	}
	sendPlain(w, r, reply)
	return nil
}

func (h *Handler) readVIP(w http.ResponseWriter, r *http.Request, name string, secure bool) error {
	if err := h.ready(w); err != nil {
		return err
	}
	listed, err := h.unions.of(h.opts.Lists, h.fallbackFor(r))
	if err != nil {
		return err
	}
	sendPlain(w, r, listed.VIP(name, secure))
	return nil
}

// readInstance answers for a known instance even while the node warms up: that is no partial list,
// and fargo fails a registration that it cannot read back.
func (h *Handler) readInstance(w http.ResponseWriter, r *http.Request, key registry.Key) error {
	entry := h.opts.Lists.Get(key)
	if entry == nil {
		entry = h.opts.Registry.Get(key) // a view hides instances, but each can read its own registration back
	}
	if entry == nil {
		if err := h.ready(w); err != nil {
			return err
		}
		if entry = h.remoteInstance(key); entry == nil {
			return registry.ErrNotFound
		}
	}
	style := codec.Style{Format: acceptedFormat(r)}
	send(w, style.Format, style.AppendInstance(nil, codec.Item{Entry: entry}))
	return nil
}

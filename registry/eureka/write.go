package eureka

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

func (h *Handler) register(w http.ResponseWriter, r *http.Request, app string) error {
	if _, err := h.admit(r, Need{Action: Register, Key: registry.Key{App: app}}); err != nil {
		return err
	}
	body := bodies.Get().(*bytes.Buffer)
	defer bodies.Put(body)
	if err := readBody(body, r, codec.MaxBody); err != nil {
		return err
	}
	sent, err := codec.DecodeInstance(body.Bytes(), r.Header.Get("Content-Type"))
	if err != nil {
		return err
	}
	instance := sent.Instance
	if instance.App != app && instance.App != plusAsSpace(app) {
		return fmt.Errorf("Mismatched appName, expecting %s but was %s", app, instance.App) //nolint:staticcheck // Eureka's wording
	}
	origin, err := h.admit(r, Need{Action: Register, Key: instance.Key, Sent: instance})
	if err != nil {
		return err
	}
	if err := h.beforeWrite(r); err != nil {
		return err
	}
	if h.opts.Forward != nil {
		inflated := r.Clone(r.Context())
		inflated.Body, inflated.ContentLength = io.NopCloser(strings.NewReader(body.String())), int64(body.Len())
		inflated.Header.Del("Content-Encoding")
		return h.forward(w, inflated, origin)
	}
	if err := h.opts.Registry.Register(r.Context(), instance, sent.Override, origin); err != nil {
		return err
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

// renew answers 404 whenever the client should register again.
func (h *Handler) renew(r *http.Request, key registry.Key, origin registry.Origin) error {
	var dirty int64
	if text := queryValue(r.URL.RawQuery, "lastDirtyTimestamp"); text != "" {
		var err error
		if dirty, err = strconv.ParseInt(text, 10, 64); err != nil {
			return fmt.Errorf("lastDirtyTimestamp must be a whole number, not %.80q", text)
		}
	}
	entry := h.opts.Registry.Renew(key, origin)
	if entry == nil {
		h.noteUnknownLease(r, key)
		return registry.ErrNotFound
	}
	if dirty > max(entry.LastDirty, 0) || entry.StatusMasked && entry.Override == "" {
		return registry.ErrNotFound
	}
	if dirty == entry.LastDirty && overtaken(entry, r) {
		return registry.ErrNotFound
	}
	return nil
}

// overtaken reports whether a heartbeat shows that the stored registration was not the client's last. Two threads can
// send different statuses with one timestamp, and those arrive in either order. Eureka keeps the wrong one for ever.
// If they went to two nodes nothing marks the tie, so a stored STARTING is always in doubt.
func overtaken(entry *registry.Entry, r *http.Request) bool {
	own := entry.Instance.Status
	if entry.StatusMasked || !entry.StatusTied && own != registry.Starting {
		return false
	}
	sent, known := registry.ParseStatus(queryValue(r.URL.RawQuery, "status"))
	return known && sent != own && sent != entry.Override
}

// changeStatus ignores the value sent with a removal, since the instance's own status is still known.
func (h *Handler) changeStatus(r *http.Request, key registry.Key, origin registry.Origin) error {
	if !h.opts.Registry.Amendable(key) {
		return registry.ErrNotFound
	}
	value := r.URL.Query().Get("value")
	status, known := registry.ParseStatus(value)
	switch {
	case r.Method == http.MethodDelete && (known || value == ""):
		return h.opts.Registry.RemoveOverride(r.Context(), key, origin)
	case known:
		return h.opts.Registry.SetOverride(r.Context(), key, status, origin)
	default:
		return fmt.Errorf("value must be UP, DOWN, STARTING, OUT_OF_SERVICE or UNKNOWN, not %.80q", value)
	}
}

func (h *Handler) editMetadata(r *http.Request, key registry.Key, origin registry.Origin) error {
	entry := h.opts.Registry.Get(key)
	if entry == nil {
		return registry.ErrNotFound
	}
	// Java takes a raw semicolon for text, where Go refuses it.
	query, err := url.ParseQuery(strings.ReplaceAll(r.URL.RawQuery, ";", "%3B"))
	if err != nil {
		return fmt.Errorf("cannot read the query: %w", err)
	}
	edits := make(map[string]string, len(query))
	for name, values := range query {
		if !utf8.ValidString(name) || !utf8.ValidString(values[0]) {
			return fmt.Errorf("metadata %.80q is not UTF-8", name)
		}
		edits[strings.Clone(name)] = strings.Clone(values[0]) // or each would keep the whole URL
	}
	if len(edits) == 0 {
		return nil
	}
	if err := codec.CheckMetadata("metadata", entry.Metadata.With(edits)); err != nil {
		return err
	}
	return h.opts.Registry.EditMetadata(r.Context(), key, edits, origin)
}

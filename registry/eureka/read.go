package eureka

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

// ready refuses a read while the node warms up. On a 503 clients keep their copy and try their next server,
// whereas Eureka's 403 on a delta makes them ask for everything first.
func (h *Handler) ready(w http.ResponseWriter) error {
	if h.opts.Gate.Ready() {
		return nil
	}
	h.opts.Lists.Withheld()
	w.Header().Set("Retry-After", "5")
	return &Refusal{Status: http.StatusServiceUnavailable, Message: "not ready: " + h.opts.Gate.Reason()}
}

func (h *Handler) readAll(w http.ResponseWriter, r *http.Request) error {
	if err := h.ready(w); err != nil {
		return err
	}
	h.servedFull.Store(true)
	sendList(w, r, h.opts.Lists.Full())
	return nil
}

func (h *Handler) readDelta(w http.ResponseWriter, r *http.Request) error {
	if !h.servedFull.Load() {
		h.opts.Gate.SawEarlierLife("a client asked for a delta before any had fetched in full")
	}
	if err := h.ready(w); err != nil {
		return err
	}
	sendList(w, r, h.opts.Lists.Delta())
	return nil
}

func (h *Handler) readApp(w http.ResponseWriter, r *http.Request, name string) error {
	if err := h.ready(w); err != nil {
		return err
	}
	app := registry.NewKey(name, "").App
	items := h.opts.Lists.App(app)
	if len(items) == 0 {
		items = h.opts.Lists.App(plusAsSpace(app))
	}
	if len(items) == 0 {
		return registry.ErrNotFound
	}
	style := listStyle(r)
	send(w, style.Format, style.AppendApplication(bufferFor(items), items))
	return nil
}

func (h *Handler) readVIP(w http.ResponseWriter, r *http.Request, name string, secure bool) error {
	if err := h.ready(w); err != nil {
		return err
	}
	header, items := h.opts.Lists.VIP(name, secure)
	style := listStyle(r)
	send(w, style.Format, style.AppendList(bufferFor(items), header, items))
	return nil
}

// readInstance answers for a known instance even while the node warms up: that is no partial view,
// and fargo fails a registration that it cannot read back.
func (h *Handler) readInstance(w http.ResponseWriter, r *http.Request, key registry.Key) error {
	entry := h.opts.Lists.Get(key)
	if entry == nil {
		if err := h.ready(w); err != nil {
			return err
		}
		return registry.ErrNotFound
	}
	style := codec.Style{Format: acceptedFormat(r)}
	send(w, style.Format, style.AppendInstance(nil, codec.Item{Entry: entry}))
	return nil
}

// acceptedFormat is XML unless JSON is asked for, as in Eureka. Prometheus and py-eureka-client rely on that.
func acceptedFormat(r *http.Request) codec.Format {
	for _, accept := range r.Header["Accept"] {
		if strings.Contains(strings.ToLower(accept), "json") {
			return codec.JSON
		}
	}
	return codec.XML
}

func listStyle(r *http.Request) codec.Style {
	return codec.Style{Format: acceptedFormat(r), Compact: strings.EqualFold(r.Header.Get("X-Eureka-Accept"), "compact")}
}

func acceptsGzip(r *http.Request) bool {
	for _, codings := range r.Header["Accept-Encoding"] {
		for coding := range strings.SplitSeq(strings.ToLower(codings), ",") {
			if name, quality, _ := strings.Cut(coding, ";"); strings.Contains(name, "gzip") {
				return quality == "" || strings.ContainsAny(quality, "123456789")
			}
		}
	}
	return false
}

// bufferFor has room for items of the usual size.
func bufferFor(items []codec.Item) []byte { return make([]byte, 0, 256+1400*len(items)) }

func sendList(w http.ResponseWriter, r *http.Request, reply *lists.Reply) {
	style := listStyle(r)
	if acceptsGzip(r) {
		w.Header().Set("Content-Encoding", "gzip")
		send(w, style.Format, reply.Gzip(style))
	} else {
		send(w, style.Format, reply.Plain(style)...)
	}
}

func send(w http.ResponseWriter, format codec.Format, pieces ...[]byte) {
	length := 0
	for _, piece := range pieces {
		length += len(piece)
	}
	w.Header().Set("Content-Type", format.ContentType())
	w.Header().Set("Content-Length", strconv.Itoa(length))
	for _, piece := range pieces {
		if _, err := w.Write(piece); err != nil {
			return // the client has gone
		}
	}
}

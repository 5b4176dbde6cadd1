package eureka

import (
	"bufio"
	"net/http"
	"strconv"
	"strings"
	"sync"

	"github.com/rollcall-mesh/rollcall/internal/quota"
	"github.com/rollcall-mesh/rollcall/internal/refusal"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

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

// sendList compresses if it may. As in Eureka, the routes of one app or VIP do not use it.
func sendList(w http.ResponseWriter, r *http.Request, reply *lists.Reply) {
	if !acceptsGzip(r) {
		sendPlain(w, r, reply)
		return
	}
	style := listStyle(r)
	w.Header().Set("Content-Encoding", "gzip")
	send(w, style.Format, reply.Gzip(style))
}

// gatherers join a list's many small pieces, each of which would otherwise cost a system call.
var gatherers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 128<<10) }}

func sendPlain(w http.ResponseWriter, r *http.Request, reply *lists.Reply) {
	if err := quota.Reserve(w, reply.OwnBytes()); err != nil {
		refusal.Busy(err).Answer(w)
		return
	}
	style := listStyle(r)
	pieces, length := reply.Plain(style), 0
	for _, piece := range pieces {
		length += len(piece)
	}
	describe(w, style.Format, length)

	out := gatherers.Get().(*bufio.Writer)
	out.Reset(w)
	// A write fails only when the client has gone, and then the rest do nothing.
	for _, piece := range pieces {
		_, _ = out.Write(piece)
	}
	_ = out.Flush()
	out.Reset(nil)
	gatherers.Put(out)
}

func send(w http.ResponseWriter, format codec.Format, body []byte) {
	describe(w, format, len(body))
	_, _ = w.Write(body) // the client has gone
}

func describe(w http.ResponseWriter, format codec.Format, length int) {
	w.Header().Set("Content-Type", format.ContentType())
	w.Header().Set("Content-Length", strconv.Itoa(length))
}

package transparency

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"strings"
)

// ownHost stands for whichever Host leads to the backend on the path that an exchange takes.
const ownHost = "{host}"

const validReferer = "http://a.test/"

type generator struct{ *rand.Rand }

func pick[T any](g generator, options ...T) T { return options[g.IntN(len(options))] }

func (g generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func (g generator) text(alphabet string, size int) string {
	text := make([]byte, size)
	for i := range text {
		text[i] = alphabet[g.IntN(len(alphabet))]
	}
	return string(text)
}

const (
	letters     = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	tokenBytes  = letters + "!#$%&'*+-.^_`|~"
	valueBytes  = tokenBytes + " \t\"(),/:;<=>?@[\\]{}\x80\xc3\xa9\xff"
	targetBytes = letters + "-_~!$&'()*+,=:@"
)

var (
	requestNames = strings.Fields(`Accept Accept-Encoding Accept-Language Authorization Cache-Control Content-Encoding Content-Type
		Cookie Date If-None-Match Max-Forwards Origin Pragma Proxy-Authorization Range Referer SOAPAction User-Agent Via X_Under_Score
		Forwarded X-Forwarded-For X-Forwarded-Proto X-Forwarded-Port X-Forwarded-Host X-Forwarded-Prefix X-Forwarded-Client-Cert
		X-Request-Id Traceparent X-B3-TraceId Grpc-Timeout X-Envoy-Retry-On`)
	replyNames = strings.Fields(`Accept-Ranges Access-Control-Allow-Origin Age Allow Alt-Svc Cache-Control Content-Disposition
		Content-Encoding Content-Type Date ETag Last-Modified Location Proxy-Authenticate Retry-After Server Set-Cookie Vary Via
		WWW-Authenticate X-Request-Id X_Under_Score Grpc-Message`)
	typicalValues = map[string][]string{
		"X-Forwarded-Proto": {"http", "https"},
		"X-Forwarded-For":   {"127.0.0.9", "127.0.0.8, 127.0.0.7"},
		"Referer":           {validReferer, "http://a.test/#top"},
		"X-Request-Id":      {"8f14e45f-ceea-467f-a0e6-0c1f5d2a7b31", "7"},
		"Content-Type":      {"application/json", "text/event-stream", "multipart/form-data; boundary=x"},
	}
)

// exchange generates every part of a well-formed exchange, and then adds the oddity.
func (g generator) exchange(odd oddity, http2 bool) exchange {
	x := exchange{name: odd.name, http2: http2, request: g.message(requestNames), reply: g.message(replyNames)}
	x.request.Method = pick(g, "GET", "GET", "POST", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "TRACE", "PROPFIND")
	x.request.Target = g.target()
	x.request.Fields = slices.Insert(x.request.Fields, g.IntN(len(x.request.Fields)+1), field{g.spell("Host"), ownHost})
	if x.request.Method[0] == 'P' && !g.oneIn(5) || g.oneIn(6) {
		g.addBody(&x.request, http2, g.bodySize())
	}
	x.reply.Status = pick(g, 200, 200, 200, 201, 204, 206, 301, 304, 400, 401, 404, 426, 429, 500, 503, 200+g.IntN(400))
	x.reply.Reason = pick(g, http.StatusText(x.reply.Status), http.StatusText(x.reply.Status), "", "Très "+g.text(letters, 5))
	if x.reply.Status != http.StatusNoContent && x.reply.Status != http.StatusNotModified {
		g.addBody(&x.reply, http2, g.bodySize())
	}
	x.ending = pick(g, whole, whole, streamed)
	odd.apply(g, &x)
	return x
}

func (g generator) message(names []string) message {
	m := plainMessage(head{})
	m.afterColon, m.chunkExtension, m.writeSize = pick(g, " ", " ", "", " \t "), pick(g, "", "", ";a=b"), pick(g, m.writeSize, 1)
	for range g.IntN(12) {
		name := pick(g, names...)
		if g.oneIn(4) {
			name = "Z" + g.text(tokenBytes, g.IntN(20))
		}
		for range pick(g, 1, 1, 1, 1, 2, 3) {
			m.Fields.add(g.spell(name), pick(g, append(typicalValues[name], g.value())...))
		}
	}
	g.Shuffle(len(m.Fields), func(i, j int) { m.Fields[i], m.Fields[j] = m.Fields[j], m.Fields[i] })
	return m
}

func (g generator) spell(name string) string {
	return pick(g, name, name, name, strings.ToLower(name), strings.ToUpper(name))
}

func (g generator) value() string {
	return strings.Trim(g.text(pick(g, letters, valueBytes), pick(g, 0, 1, 10, 10, 40, 1000)), " \t")
}

func (g generator) target() string {
	var target string
	for range 1 + g.IntN(4) {
		target += "/" + g.text(targetBytes, 1+g.IntN(8)) + pick(g, "", "", "", "%20", "%C3%A9", "%25", ";v=1", ".json")
	}
	query := "?" + g.text(targetBytes+`/?%[]{}|^"<>\.;`, pick(g, 0, 10, 40, 9000))
	return pick(g, "/", target, target, target+"/") + pick(g, "", query)
}

func (g generator) bodySize() int {
	return pick(g, 0, 1, 100, 100, 5000, 5000, 70_000, g.IntN(10)/9*1_200_000)
}

// addBody frames a body by its length or in chunks, in place of any that the message had.
func (g generator) addBody(m *message, http2 bool, size int) {
	if g.oneIn(2) {
		g.setBody(m, size)
		m.Fields.add(g.spell("Content-Length"), strconv.Itoa(size))
	} else {
		g.addChunkedBody(m, http2, size)
	}
}

func (g generator) addChunkedBody(m *message, http2 bool, size int) {
	g.setBody(m, size)
	if !http2 {
		m.Fields.add(g.spell("Transfer-Encoding"), pick(g, "chunked", "chunked", "Chunked"))
	}
	for i := range pick(g, 0, 0, 1, 3) {
		m.trailers.add(g.spell(fmt.Sprint("Checksum-", i)), g.value())
	}
}

func (g generator) setBody(m *message, size int) {
	m.Fields.remove("Content-Length", "Transfer-Encoding")
	// Bodies look like HTTP, so that a proxy that loses its place in one goes visibly wrong.
	unit := "0\r\n\r\nGET / HTTP/1.1\r\n\r\n" + g.text(valueBytes+"\x00", 40)
	body := []byte(strings.Repeat(unit, 1+size/len(unit))[:size])
	m.chunks, m.trailers = slices.Collect(slices.Chunk(body, 1+size/pick(g, 1, 2, 7))), nil
}

// post makes the exchange one in which both sides send a body.
func (g generator) post(x *exchange) {
	x.request.Method, x.reply.Status = http.MethodPost, http.StatusOK
	g.addBody(&x.request, x.http2, 1+g.bodySize())
	g.addBody(&x.reply, x.http2, 1+g.bodySize())
}

// oddity is something that few exchanges have, and that a proxy may well get wrong.
type oddity struct {
	name      string
	http1Only bool
	apply     func(generator, *exchange)
}

func oddities() []oddity {
	all := []oddity{
		{"plain", false, func(generator, *exchange) {}},
		{"OPTIONS *", false, func(g generator, x *exchange) { g.post(x); x.request.Method, x.request.Target = "OPTIONS", "*" }},
		{"unknown method", false, func(g generator, x *exchange) { g.post(x); x.request.Method = "Z" + g.text(tokenBytes, 6) }},
		{"absolute target", true, func(_ generator, x *exchange) { x.request.Target = "http://" + ownHost + x.request.Target }},
		{"pipelined", true, func(_ generator, x *exchange) { x.pipelined = true }},
		{"HTTP/1.0 request", true, func(g generator, x *exchange) {
			g.setBody(&x.request, 0)
			g.setBody(&x.reply, x.reply.bodySize())
			x.request.Version = version10
			x.request.Fields.add("Content-Length", "0")
		}},
		{"HTTP/1.0 reply", true, func(g generator, x *exchange) { g.setBody(&x.reply, x.reply.bodySize()); x.reply.Version = version10 }},
		{"reply until close", true, func(g generator, x *exchange) { g.setBody(&x.reply, x.reply.bodySize()) }},
		{"304 with a length", false, func(g generator, x *exchange) {
			g.setBody(&x.reply, 0)
			x.reply.Status = http.StatusNotModified
			x.reply.Fields.add("Content-Length", "12")
		}},
		{"204 with a length of 0", true, noContentWith("Content-Length", "0")},
		{"204 with a length", true, noContentWith("Content-Length", "2")},
		{"204 with chunks", true, noContentWith("Transfer-Encoding", "chunked")},
		{"status above 599", false, func(g generator, x *exchange) { g.post(x); x.reply.Status = 600 + g.IntN(400) }},
		{"TE", false, func(_ generator, x *exchange) { x.request.Fields.add("TE", "trailers") }},
		{"Expect", false, func(g generator, x *exchange) { g.post(x); x.request.Fields.add(g.spell("Expect"), "100-continue") }},
		{"Expect, refused", false, func(g generator, x *exchange) { g.refuseEarly(x, 5000); x.request.Fields.add("Expect", "100-continue") }},
		{"early reply", false, func(g generator, x *exchange) { g.refuseEarly(x, 6<<20) }},
		{"one interim reply", false, func(g generator, x *exchange) { x.interim = g.interim(1) }},
		{"several interim replies", false, func(g generator, x *exchange) { x.interim = g.interim(3) }},
		{"truncated reply", false, func(g generator, x *exchange) { g.post(x); x.ending = truncated }},
		{"no reply", false, func(_ generator, x *exchange) { x.ending = unanswered }},
	}
	for _, part := range []string{"a%2Fb", "a%5cb", "a//b", "a/../b", "a/./b", "%41%7e", "%zz%", "%00", `a\b`, "{a}|^[b]", "é", "?q=é", "a#b"} {
		all = append(all, oddity{"target " + part, false, func(_ generator, x *exchange) { x.request.Target = "/x/" + part }})
	}
	for _, protocol := range []string{"websocket", "WebSocket", "SPDY/3.1", "tcp", "h2", "h2c", "TLS/1.2"} {
		for _, switches := range slices.Compact([]bool{!isIgnoredUpgrade(protocol), false}) {
			all = append(all, oddity{fmt.Sprint("upgrade to ", protocol, ", accepted: ", switches), true, func(g generator, x *exchange) {
				g.setBody(&x.request, 0)
				x.request.Method, x.switches = http.MethodGet, switches
				x.request.Fields.add("Connection", pick(g, "Upgrade", "keep-alive, Upgrade"))
				x.request.Fields.add(g.spell("Upgrade"), protocol)
			}})
		}
	}
	for _, odd := range messageOddities {
		all = append(all,
			oddity{"request with " + odd.name, odd.http1Only, func(g generator, x *exchange) { g.post(x); odd.apply(g, &x.request) }},
			oddity{"reply with " + odd.name, odd.http1Only, func(g generator, x *exchange) { g.post(x); odd.apply(g, &x.reply) }})
	}
	return all
}

// messageOddities can be in a request or in a reply.
var messageOddities = []struct {
	name      string
	http1Only bool
	apply     func(generator, *message)
}{
	{"110 headers", false, manyHeaders(110)},
	{"900 headers", false, manyHeaders(900)},
	{"1,100 headers", false, manyHeaders(1100)},
	{"a 70 kB cookie", false, largeHeaders(1, 70_000)},
	{"a 120 kB cookie", false, largeHeaders(1, 120_000)},
	{"900 kB of headers", false, largeHeaders(30, 30_000)},
	{"1,200 kB of headers", false, largeHeaders(40, 30_000)},
	{"trailers", true, func(g generator, m *message) { g.addChunkedBody(m, false, 100); m.trailers.add("Digest", "a") }},
	{"chunks and a length", true, func(g generator, m *message) { g.addChunkedBody(m, false, 100); m.Fields.add("Content-Length", "100") }},
	{"chunked twice", true, func(g generator, m *message) {
		g.addChunkedBody(m, false, 100)
		m.Fields.add("Transfer-Encoding", "chunked")
	}},
	{"gzip, chunked", true, func(g generator, m *message) { g.setBody(m, 100); m.Fields.add("Transfer-Encoding", "gzip, chunked") }},
	{"identity and a length", true, func(g generator, m *message) {
		g.setBody(m, 100)
		m.Fields.remove("Content-Length", "Transfer-Encoding")
		m.Fields = append(m.Fields, field{"Transfer-Encoding", "identity"}, field{"Content-Length", "100"})
	}},
	{"its length twice", true, func(g generator, m *message) {
		g.setBody(m, 100)
		m.Fields = append(m.Fields, field{"Content-Length", "100"}, field{"Content-Length", "100"})
	}},
	{"bare line feeds", true, func(_ generator, m *message) { m.lineEnd = "\n" }},
	{"a folded header", true, func(_ generator, m *message) { m.Fields.add("Folded", "a\r\n b") }},
	{"a space in a name", true, func(_ generator, m *message) { m.Fields.add("Two Words", "a") }},
	{"a control character", true, func(_ generator, m *message) { m.Fields.add("Control", "a\x01b") }},
	{"Connection: close", true, func(_ generator, m *message) { m.Fields.add("Connection", "close") }},
	{"headers for one hop", true, func(_ generator, m *message) {
		m.Fields = append(m.Fields, field{"Connection", "keep-alive, Hop"}, field{"Keep-Alive", "timeout=60"}, field{"Hop", "a"}, field{"Proxy-Connection", "keep-alive"})
	}},
	{"an offer to upgrade", true, func(_ generator, m *message) { m.Fields.add("Upgrade", "h2") }},
}

func noContentWith(name, value string) func(generator, *exchange) {
	return func(g generator, x *exchange) {
		g.setBody(&x.reply, 0)
		x.reply.Status = http.StatusNoContent
		x.reply.Fields.add(name, value)
	}
}

func manyHeaders(count int) func(generator, *message) {
	return func(g generator, m *message) {
		for i := range count {
			m.Fields.add(fmt.Sprint("Many-", i), g.text(letters, 5))
		}
	}
}

func largeHeaders(count, size int) func(generator, *message) {
	return func(g generator, m *message) {
		m.Fields = slices.DeleteFunc(m.Fields, func(f field) bool { return len(f.Value) > 100 })
		m.Target = strings.Split(m.Target, "?")[0]
		name := "Set-Cookie"
		if m.Method != "" {
			name = "Cookie"
		}
		for range count {
			m.Fields.add(name, "a="+g.text(letters, size))
			name = "Large-" + g.text(letters, 8)
		}
	}
}

func (g generator) refuseEarly(x *exchange, uploadSize int) {
	x.request.Method, x.reply.Status, x.ending = http.MethodPut, http.StatusRequestEntityTooLarge, early
	g.addBody(&x.request, x.http2, uploadSize)
	g.addBody(&x.reply, x.http2, 100)
	if !x.http2 {
		x.reply.Fields.add("Connection", "close")
	}
}

func (g generator) interim(count int) (replies []head) {
	for range count {
		status := pick(g, http.StatusProcessing, http.StatusEarlyHints)
		replies = append(replies, head{Status: status, Reason: http.StatusText(status), Fields: fields{{"Link", "</" + g.text(letters, 3) + ">"}}})
	}
	return replies
}

package transparency

import (
	"bufio"
	"io"
	"net"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

const (
	// runHeader tells the backend which script to follow. A request without it gets plainReply.
	runHeader = "X-Run"
	// tunnelled is sent over an upgraded connection. It is no HTTP.
	tunnelled = "\x00\xff\r\n\r\nping"
	version11 = "HTTP/1.1"
	version10 = "HTTP/1.0"
)

func plainMessage(h head) message {
	h.Version = version11
	return message{head: h, lineEnd: "\r\n", afterColon: " ", writeSize: 1 << 20}
}

var plainReply = plainMessage(head{Status: http.StatusNoContent, Reason: "No Content"})

// run is one exchange on its way.
type run struct {
	exchange
	// headArrived is closed once the caller has the reply's head, or has given up.
	headArrived chan struct{}

	mu       sync.Mutex
	requests []received
}

// backend follows each exchange's script, in whichever version of HTTP the request comes.
type backend struct {
	addr  string
	runs  sync.Map
	count atomic.Int64
}

func startBackend(t *testing.T) *backend {
	b := &backend{}
	b.addr = b.listen(t)
	return b
}

// listen gives the backend one more address, so that it can be an instance of another service.
func (b *backend) listen(t *testing.T) string {
	addr := harness.FreeAddr(t)
	serve(t, addr, b.serve)
	return addr
}

// serve handles each connection to an address, and then closes it.
func serve(t *testing.T, addr string, handle func(http1)) {
	listener, err := net.Listen("tcp", addr)
	harness.Must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				handle(http1{conn, bufio.NewReader(conn)})
			}()
		}
	}()
}

func (b *backend) serve(c http1) {
	if start, _ := c.in.Peek(len("PRI *")); string(start) != "PRI *" {
		for b.answer(c) {
		}
		return
	}
	_, _ = c.in.Discard(len(http2.ClientPreface))
	if conn, err := newHTTP2Conn(c); err == nil {
		conn.run(func(s stream) { b.answer(s) })
	}
}

// answer reports whether an HTTP/1.1 connection stays open.
func (b *backend) answer(s stream) bool {
	request, err := s.readHead()
	if err != nil {
		return false
	}
	found, _ := b.runs.Load(request.Fields.get(runHeader))
	r, scripted := found.(*run)
	if !scripted {
		return s.writeHead(plainReply, true) == nil
	}
	got := received{Head: request}
	if r.ending != early {
		if request.Fields.lists("Expect", "100-continue") {
			_ = s.writeHead(plainMessage(head{Status: http.StatusContinue, Reason: "Continue"}), false)
		}
		got = receive(s, request)
	}
	r.mu.Lock()
	r.requests = append(r.requests, got)
	r.mu.Unlock()
	return !got.Broken && r.respond(s, request)
}

// respond leaves it to the caller to notice a write that fails.
func (r *run) respond(s stream, request head) (stayOpen bool) {
	c, isHTTP1 := s.(http1)
	if protocol := request.Fields.get("Upgrade"); r.switches && protocol != "" {
		_ = s.writeHead(plainMessage(head{
			Status: http.StatusSwitchingProtocols, Reason: "Switching Protocols", Fields: fields{{"Connection", "Upgrade"}, {"Upgrade", protocol}},
		}), false)
		_, _ = io.Copy(c.Conn, c.in)
		return false
	}
	if r.ending == unanswered {
		s.abort()
		return false
	}
	for _, interim := range r.interim {
		_ = s.writeHead(plainMessage(interim), false)
	}
	reply := r.reply
	if r.http2 && isHTTP1 && !reply.Fields.has("Content-Length") && hasBody(request.Method, reply.Status) {
		reply.Fields = append(slices.Clone(reply.Fields), field{"Transfer-Encoding", "chunked"})
	}
	_ = s.writeHead(reply, !hasBody(request.Method, reply.Status))
	if r.ending == streamed || r.ending == truncated {
		<-r.headArrived
	}
	if r.ending == truncated {
		reply.chunks = reply.chunks[:len(reply.chunks)-1]
		_ = s.writeBody(reply, false)
		s.abort()
		return false
	}
	if hasBody(request.Method, reply.Status) {
		_ = s.writeBody(reply, true)
	}
	if r.ending == early && isHTTP1 {
		_, _ = io.Copy(io.Discard, c.in)
	}
	return persists(request, reply.head)
}

func hasBody(method string, status int) bool {
	return method != http.MethodHead && status != http.StatusNoContent && status != http.StatusNotModified
}

// persists reports whether an HTTP/1.1 connection can be used again after an exchange.
func persists(request, reply head) bool {
	for _, h := range []head{request, reply} {
		if h.Fields.lists("Connection", "close") || h.Version == version10 {
			return false
		}
	}
	return !hasBody(request.Method, reply.Status) || reply.Fields.has("Content-Length") || reply.Fields.lists("Transfer-Encoding", "chunked")
}

func receive(s stream, h head) received {
	body, trailers, err := s.readBody(h)
	if err != nil {
		return received{Head: h, Broken: true}
	}
	return received{Head: h, Body: digest(string(body)), Trailers: trailers}
}

// send makes an exchange with the backend over a new connection to addr. host replaces ownHost in the request.
func (b *backend) send(t *testing.T, x exchange, addr, host string) observation {
	r, id := &run{exchange: x, headArrived: make(chan struct{})}, strconv.FormatInt(b.count.Add(1), 10)
	b.runs.Store(id, r)
	defer b.runs.Delete(id)
	r.request.Target = strings.Replace(x.request.Target, ownHost, host, 1)
	r.request.Fields = append(slices.Clone(x.request.Fields), field{runHeader, id})
	if i := slices.IndexFunc(x.request.Fields, func(f field) bool { return f.Value == ownHost }); i >= 0 {
		r.request.Fields[i].Value = host
	}
	next := plainMessage(head{Method: http.MethodGet, Target: "/", Fields: fields{{"Host", host}}})

	c := dial(t, addr)
	defer c.Close()
	var first, second stream = c, c
	if x.http2 {
		_, _ = io.WriteString(c, http2.ClientPreface)
		conn, err := newHTTP2Conn(c)
		harness.Must(t, err)
		first, second = conn.open(1), conn.open(3)
		go conn.run(nil)
		<-conn.settled.Done()
	}

	seen, sent := r.call(first, next)
	if reply := seen.Reply; reply.Head.Status == http.StatusSwitchingProtocols {
		_, _ = io.WriteString(c, tunnelled)
		echo, _ := c.read(int64(len(tunnelled)))
		seen.Echo = string(echo)
	} else if !reply.Broken && x.ending != early && (x.http2 || persists(r.request.head, reply.Head)) {
		if <-sent; !x.pipelined {
			_ = second.writeHead(next, true)
		}
		nextReply, _ := second.readHead()
		seen.NextRequestFailed = nextReply.Status != plainReply.Status
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, request := range r.requests {
		request.Head.Fields.remove(runHeader)
		seen.Requests = append(seen.Requests, request)
	}
	seen.caller = c.LocalAddr().String()
	return seen
}

func dial(t *testing.T, addr string) http1 {
	t.Helper()
	conn, err := net.Dial("tcp", addr)
	harness.Must(t, err)
	harness.Must(t, conn.SetDeadline(time.Now().Add(harness.Patience)))
	return http1{conn, bufio.NewReader(conn)}
}

// call reads the reply while it sends the request. A write that fails shows in what arrives at the other end.
func (r *run) call(s stream, next message) (seen observation, sent chan struct{}) {
	proceed, sent := make(chan struct{}), make(chan struct{})
	letBodyGo, headArrived := sync.OnceFunc(func() { close(proceed) }), sync.OnceFunc(func() { close(r.headArrived) })
	defer headArrived()
	go func() {
		defer close(sent)
		headOnly := r.http2 && r.request.chunks == nil && r.request.trailers == nil
		_ = s.writeHead(r.request, headOnly)
		if r.request.Fields.lists("Expect", "100-continue") {
			select {
			case <-proceed:
			case <-r.headArrived:
				return
			}
		}
		if !headOnly {
			_ = s.writeBody(r.request, true)
		}
		if r.pipelined {
			_ = s.writeHead(next, true)
		}
	}()
	for {
		h, err := s.readHead()
		switch {
		case err != nil:
			seen.Reply.Broken = true
			return seen, sent
		case h.Status < http.StatusOK && h.Status != http.StatusSwitchingProtocols:
			seen.Interim = append(seen.Interim, h)
			letBodyGo()
			continue
		}
		headArrived()
		seen.Reply.Head = h
		if h.Status != http.StatusSwitchingProtocols && hasBody(r.request.Method, h.Status) {
			seen.Reply = receive(s, h)
		}
		return seen, sent
	}
}

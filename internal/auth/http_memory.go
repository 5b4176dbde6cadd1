package auth

import (
	"net"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/rollcall-mesh/rollcall/internal/quota"
)

// This file claims the memory that HTTP requests hold outside their handlers. Those that keep a body claim for it.

const (
	// smallHeaders covers a TLS handshake, and the headers of any Eureka client.
	smallHeaders = 8 << 10
	// headerGrowth is how much larger than on the wire a list of the shortest headers is in memory.
	headerGrowth = 24
	// headerFieldBytes is what a header takes besides its text, and streamBytes what an HTTP/2 stream does.
	headerFieldBytes = 128
	streamBytes      = 16 << 10
	// smallReply is no more than a connection's own buffers.
	smallReply = 64 << 10
)

// headerMeter counts what a connection reads while it waits for a request's headers to end.
type headerMeter struct {
	waiting atomic.Bool
	read    atomic.Int64
}

// meterHeaders is the HTTP server's ConnState. A request's headers stay claimed until it has been answered.
func meterHeaders(conn net.Conn, state http.ConnState) {
	if state == http.StateClosed {
		return
	}
	if c := connAt(conn.LocalAddr()); c != nil {
		c.headers.waiting.Store(state != http.StateActive)
		if state == http.StateIdle && c.headers.read.Swap(0) > smallHeaders {
			_ = c.unhandled.Resize(0) // shrinking
		}
	}
}

func (c *limitedConn) Read(data []byte) (int, error) {
	n, err := c.TCPConn.Read(data)
	if c.headers.waiting.Load() {
		if excess := c.headers.read.Add(int64(n)) - smallHeaders; excess > 0 {
			if err := c.unhandled.Resize(int(excess) * headerGrowth); err != nil {
				return 0, err
			}
		}
	}
	return n, err
}

func connOf(r *http.Request) *limitedConn { return connAt(r.Context().Value(http.LocalAddrContextKey)) }

// claimInput starts a request's claim. In HTTP/2 a connection has many requests, and their headers come compressed.
func claimInput(r *http.Request) (*quota.Claim, error) {
	conn := connOf(r)
	if conn == nil {
		return nil, nil
	}
	claim := conn.input.Claim()
	if r.ProtoMajor == 1 {
		return claim, nil
	}
	return claim, claim.Grow(streamBytes + len(r.RequestURI) + sizeOfHeaders(r.Header))
}

func sizeOfHeaders(headers map[string][]string) (size int) {
	for name, values := range headers {
		for _, value := range values {
			size += headerFieldBytes + len(name) + len(value)
		}
	}
	return size
}

// Reserve is what quota.Reserve calls, at most once for a request.
func (w *pacedWriter) Reserve(bytes int) (err error) {
	if bytes > smallReply {
		w.reserved, err = claimReply(w.request, bytes)
	}
	return err
}

// claimReply does not let one connection's limit refuse a reply, which is as large as the registry makes it.
func claimReply(r *http.Request, bytes int) (*quota.Claim, error) {
	conn := connOf(r)
	if conn == nil {
		return nil, nil
	}
	claim := conn.output.Claim()
	return claim, claim.Grow(min(bytes, quota.MaxPerConnection/2))
}

// largeReplies claims the replies that are being written. A whole fleet may be sent one list of instances,
// which is in memory once, so only its first reader is charged.
type largeReplies struct {
	mu      sync.Mutex
	byStart map[*byte]*largeReply
}

type largeReply struct {
	claim   *quota.Claim
	readers int
}

func (l *largeReplies) claim(r *http.Request, data []byte) (release func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	start := &data[0]
	reply := l.byStart[start]
	if reply == nil {
		reply = &largeReply{}
		if reply.claim, err = claimReply(r, len(data)); err != nil {
			return nil, err
		}
		l.byStart[start] = reply
	}
	reply.readers++
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if reply.readers--; reply.readers == 0 {
			reply.claim.Release()
			delete(l.byStart, start)
		}
	}, nil
}

package simulation

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
)

// Hosts 0 to 2 are nodes.
const (
	etcdHost = 3
	hosts    = 4
)

var errUnreachable = errors.New("unreachable")

// network joins hosts in memory. Its addresses are never dialled.
type network struct {
	latency time.Duration
	// silent makes a cut link hold messages, where otherwise it refuses them.
	silent bool

	mu       sync.Mutex
	cut      [hosts][hosts]bool
	down     [hosts]bool
	handlers [hosts]http.Handler
	changed  wait.Broadcast
}

func addressOf(host int) string { return fmt.Sprint("127.0.0.", host+1) }

func (n *network) change(do func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	do()
	n.changed.Send()
}

func (n *network) setCut(a, b int, cut bool) {
	n.change(func() { n.cut[a][b], n.cut[b][a] = cut && a != b, cut && a != b })
}

// isolate cuts or heals all of a host's links.
func (n *network) isolate(host int, cut bool) {
	for other := range hosts {
		n.setCut(host, other, cut)
	}
}

// carry takes a message one way, or fails.
func (n *network) carry(ctx context.Context, from, to int) error {
	if !wait.For(ctx, n.latency) {
		return ctx.Err()
	}
	n.mu.Lock()
	cut, down, changed := n.cut[from][to], n.down[from] || n.down[to], n.changed.Next()
	n.mu.Unlock()
	if cut && n.silent && !down && !wait.Until(ctx, changed) {
		return ctx.Err()
	}
	if cut || down {
		return errUnreachable
	}
	return nil
}

// transport is one node's way to the others.
type transport struct {
	*network
	from int
}

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	ip := net.ParseIP(r.URL.Host).To4()
	to := int(ip[3]) - 1
	if err := t.carry(r.Context(), t.from, to); err != nil {
		return nil, err
	}
	if trace := httptrace.ContextClientTrace(r.Context()); trace != nil {
		trace.GotConn(httptrace.GotConnInfo{Conn: connTo{ip: ip}})
	}
	t.mu.Lock()
	handler := t.handlers[to]
	t.mu.Unlock()
	received, recorder := r.WithContext(r.Context()), httptest.NewRecorder()
	received.RemoteAddr = addressOf(t.from) + ":1"
	handler.ServeHTTP(recorder, received)
	if err := t.carry(r.Context(), to, t.from); err != nil {
		return nil, err
	}
	return recorder.Result(), nil
}

type connTo struct {
	net.Conn
	ip net.IP
}

func (c connTo) RemoteAddr() net.Addr { return &net.TCPAddr{IP: c.ip} }

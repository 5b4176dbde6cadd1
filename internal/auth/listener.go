package auth

import (
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"
)

const (
	// mostConnections is two for each instance of the largest fleet that Rollcall is designed for, and some to spare.
	mostConnections = 250_000
	// The last tenth of the connections is kept for sources with fewer than fewConnections,
	// so that one host cannot lock out the rest.
	fewConnections = 8
	// A refused connection is kept for a moment, or the reset that closing it sends would overtake the answer.
	lingerTime   = time.Second
	maxLingering = 32
)

// defaultMaxConnections leaves a fifth of the open files to the store, peers and reloads when both ports are full.
func defaultMaxConnections() int {
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return mostConnections
	}
	return int(min(files.Cur/5*2, mostConnections))
}

// limitedListener refuses excess connections at once, where leaving them in the backlog would make clients wait
// rather than try their next server.
type limitedListener struct {
	net.Listener
	limit int
	// refusal is written to a refused connection, if the protocol allows.
	refusal   string
	log       *zap.Logger
	lingering chan struct{}

	mu       sync.Mutex
	open     int
	bySource map[netip.Addr]int
}

func newLimitedListener(inner net.Listener, limit int, refusal string, log *zap.Logger) *limitedListener {
	return &limitedListener{
		Listener: inner, limit: limit, refusal: refusal, log: log,
		lingering: make(chan struct{}, maxLingering), bySource: map[netip.Addr]int{},
	}
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		tcp := conn.(*net.TCPConn) // both ports are TCP
		source := sourceOf(tcp.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap())
		if l.admit(source) {
			return &limitedConn{TCPConn: tcp, listener: l, source: source}, nil
		}
		l.log.Warn("refused a connection: max-connections is reached", zap.Stringer("from", source), zap.Int("limit", l.limit))
		l.refuse(conn)
	}
}

func (l *limitedListener) admit(source netip.Addr) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open >= l.limit || l.open >= l.limit-l.limit/10 && l.bySource[source] >= fewConnections {
		return false
	}
	l.open++
	l.bySource[source]++
	return true
}

func (l *limitedListener) release(source netip.Addr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open--
	if l.bySource[source]--; l.bySource[source] == 0 {
		delete(l.bySource, source)
	}
}

func (l *limitedListener) refuse(conn net.Conn) {
	if l.refusal == "" || len(l.lingering) == maxLingering {
		conn.Close()
		return
	}
	l.lingering <- struct{}{}
	go func() {
		// Whatever fails here, the connection is closed.
		_ = conn.SetDeadline(time.Now().Add(lingerTime))
		_, _ = conn.Read(make([]byte, 1)) // clients discard an answer that comes before their request
		_, _ = io.WriteString(conn, l.refusal)
		_ = conn.(*net.TCPConn).CloseWrite()
		_, _ = io.Copy(io.Discard, conn)
		conn.Close()
		<-l.lingering
	}()
}

type limitedConn struct {
	*net.TCPConn
	listener *limitedListener
	source   netip.Addr
	closed   sync.Once
}

func (c *limitedConn) Close() error {
	c.closed.Do(func() { c.listener.release(c.source) })
	return c.TCPConn.Close()
}

// LocalAddr carries the connection, since gRPC shows an interceptor nothing else of it.
func (c *limitedConn) LocalAddr() net.Addr { return connAddr{c.TCPConn.LocalAddr(), c} }

type connAddr struct {
	net.Addr
	conn net.Conn
}

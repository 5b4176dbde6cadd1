package auth

import (
	"cmp"
	"io"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/quota"
)

const (
	// mostConnections is two for each of 100,000 instances, and some to spare.
	mostConnections = 250_000
	// connectionBytes is about twice what an idle connection takes.
	connectionBytes = 64 << 10
	// fewConnections is what one host needs, and so what it may still open when the port is nearly full.
	fewConnections = 8
	// A refused connection is kept for a moment, or the reset that closing it sends would overtake the answer.
	lingerTime   = time.Second
	maxLingering = 32

	// freeInput covers a registration, and Envoy's first request with its list of extensions.
	freeInput = 128 << 10
)

// defaultMaxConnections leaves a fifth of the open files to the store, peers and reloads when both ports are full.
func defaultMaxConnections() int {
	most := min(mostConnections, quota.Memory()/connectionBytes)
	var files syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files); err != nil {
		return int(most)
	}
	return int(min(files.Cur/5*2, uint64(most)))
}

// memoryPools are shared by both ports. The registry has a third of the memory too.
type memoryPools struct {
	// input is for requests from their first byte until they are answered. Honest ones hold it for milliseconds.
	input *quota.Pool
	// output is for subscriptions, and for replies that wait to be taken.
	output *quota.Pool
}

func newMemoryPools(memory int64) memoryPools {
	return memoryPools{quota.Bytes("requests being read", min(memory/8, 256<<20)), quota.Bytes("streams and replies", memory/3)}
}

// limitedListener refuses excess connections at once, where leaving them in the backlog would make clients wait
// rather than try their next server.
type limitedListener struct {
	net.Listener
	connections *quota.Pool
	memory      memoryPools
	// refusal is written to a refused connection, if the protocol allows.
	refusal   string
	log       *zap.Logger
	lingering chan struct{}
}

func (g *Guard) limit(port *port, listener net.Listener, refusal string) net.Listener {
	limit := cmp.Or(g.opts.MaxConnections, defaultMaxConnections())
	return &limitedListener{
		Listener: listener, memory: g.memory, refusal: refusal, log: g.sampled.With(zap.String("port", port.name)),
		connections: &quota.Pool{Name: "connections", Limit: int64(limit), Little: fewConnections},
		lingering:   make(chan struct{}, maxLingering),
	}
}

func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		from := addrOf(conn.RemoteAddr().String())
		if err = l.connections.Take(from, 1); err == nil {
			return l.admit(conn.(*net.TCPConn), from), nil // both ports are TCP
		}
		l.log.Warn("refused a connection: max-connections is reached", zap.Stringer("from", from), zap.Error(err))
		l.refuse(conn)
	}
}

func (l *limitedListener) admit(conn *net.TCPConn, from netip.Addr) *limitedConn {
	c := &limitedConn{
		TCPConn: conn, listener: l,
		input:  quota.Connection{Pool: l.memory.input, From: from, Free: freeInput, OnRefusal: l.logRefusal},
		output: quota.Connection{Pool: l.memory.output, From: from, OnRefusal: l.logRefusal},
	}
	c.unhandled, c.local = c.input.Claim(), connAddr{conn.LocalAddr(), c}
	return c
}

func (l *limitedListener) logRefusal(from netip.Addr, err error) {
	l.log.Warn("refused a caller for lack of memory", zap.Stringer("from", from), zap.Error(err))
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
	listener      *limitedListener
	input, output quota.Connection
	// unhandled is the claim for input that no handler has seen yet.
	unhandled *quota.Claim
	headers   headerMeter
	local     net.Addr
	closed    sync.Once
}

func (c *limitedConn) Close() error {
	c.closed.Do(func() {
		c.unhandled.Release()
		c.listener.connections.Add(c.input.From, -1)
	})
	return c.TCPConn.Close()
}

// LocalAddr carries the connection, since net/http and gRPC show a handler nothing else of it.
func (c *limitedConn) LocalAddr() net.Addr { return c.local }

type connAddr struct {
	net.Addr
	conn *limitedConn
}

// connAt returns the connection that has a local address, or nil if it did not come through a limitedListener.
func connAt(local any) *limitedConn {
	addr, _ := local.(connAddr)
	return addr.conn
}

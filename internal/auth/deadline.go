package auth

import (
	"errors"
	"net"
	"sync"
	"time"
)

// lazyDeadlines passes a deadline to a connection only when a read or write needs it. A heartbeat sets nine, for
// one read and one write, and moving their timers would be a twentieth of its cost.
type lazyDeadlines struct{ net.Listener }

func (l lazyDeadlines) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &lazyConn{Conn: conn, read: deadline{apply: conn.SetReadDeadline}, write: deadline{apply: conn.SetWriteDeadline}}, nil
}

type lazyConn struct {
	net.Conn
	read, write deadline
}

func (c *lazyConn) Read(data []byte) (int, error)  { return c.read.during(c.Conn.Read, data) }
func (c *lazyConn) Write(data []byte) (int, error) { return c.write.during(c.Conn.Write, data) }

func (c *lazyConn) SetReadDeadline(at time.Time) error  { return c.read.set(at) }
func (c *lazyConn) SetWriteDeadline(at time.Time) error { return c.write.set(at) }

func (c *lazyConn) SetDeadline(at time.Time) error {
	return errors.Join(c.read.set(at), c.write.set(at))
}

// CloseWrite lets net/http deliver a refusal to a client that is still sending.
func (c *lazyConn) CloseWrite() error {
	if tcp, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return tcp.CloseWrite()
	}
	return errors.ErrUnsupported
}

// deadline is that of one direction.
type deadline struct {
	apply func(time.Time) error

	mu              sync.Mutex
	wanted, applied time.Time
	transfers       int
}

func (d *deadline) set(at time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.wanted = at
	return d.applyIfNeeded()
}

func (d *deadline) during(transfer func([]byte) (int, error), data []byte) (int, error) {
	d.count(+1)
	defer d.count(-1)
	return transfer(data)
}

func (d *deadline) count(transfers int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.transfers += transfers
	_ = d.applyIfNeeded() // fails only on a closed connection, as the transfer then does
}

func (d *deadline) applyIfNeeded() error {
	if d.transfers == 0 || d.wanted.Equal(d.applied) {
		return nil
	}
	d.applied = d.wanted
	return d.apply(d.wanted)
}

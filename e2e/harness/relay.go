package harness

import (
	"io"
	"net"
	"sync"
)

// Relay is a TCP link that a test can break.
type Relay struct {
	Addr string // connect here to reach the target

	target string

	mu      sync.Mutex
	changed *sync.Cond
	state   linkState
	conns   map[net.Conn]struct{}
}

type linkState int

const (
	linkUp linkState = iota
	linkCut
	linkStalled
)

// StartRelay starts a link to target, which need not be listening yet.
func StartRelay(t T, target string) *Relay {
	t.Helper()
	r := &Relay{Addr: FreeAddr(t), target: target, conns: map[net.Conn]struct{}{}}
	r.changed = sync.NewCond(&r.mu)
	listener, err := net.Listen("tcp", r.Addr)
	Must(t, err)
	t.Cleanup(func() {
		listener.Close()
		r.Cut()
	})
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go r.carry(conn)
		}
	}()
	return r
}

// Cut closes every connection, and each new one, until Heal.
func (r *Relay) Cut() { r.set(linkCut) }

// Stall keeps connections open but carries nothing until Heal, like a network
// that drops packets.
func (r *Relay) Stall() { r.set(linkStalled) }

// Heal undoes Cut or Stall. What a stall held back is delivered late.
func (r *Relay) Heal() { r.set(linkUp) }

func (r *Relay) set(state linkState) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.state = state
	if state == linkCut {
		for conn := range r.conns {
			conn.Close()
		}
	}
	r.changed.Broadcast()
}

// passable waits out a stall and reports whether the link is up.
func (r *Relay) passable() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.state == linkStalled {
		r.changed.Wait()
	}
	return r.state == linkUp
}

func (r *Relay) carry(client net.Conn) {
	r.mu.Lock()
	r.conns[client] = struct{}{}
	r.mu.Unlock()
	defer func() {
		client.Close()
		r.mu.Lock()
		delete(r.conns, client)
		r.mu.Unlock()
	}()
	if !r.passable() {
		return
	}
	server, err := net.Dial("tcp", r.target)
	if err != nil {
		return
	}
	go r.pump(server, client)
	r.pump(client, server)
}

func (r *Relay) pump(to io.WriteCloser, from io.Reader) {
	defer to.Close()
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if !r.passable() || err != nil {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

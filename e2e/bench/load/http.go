package load

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall-mesh/rollcall/e2e/harness"
)

// Headers that choose a reply's format.
const (
	AcceptJSON = "Accept: application/json"
	AcceptXML  = "Accept: application/xml"
)

// Request is an HTTP/1.1 request as it goes on the wire, made before the clock starts.
type Request []byte

// NewRequest adds the headers that Spring's client sends.
func NewRequest(method, target, body string, headers ...string) Request {
	return fmt.Appendf(nil, "%s %s HTTP/1.1\r\nHost: 127.0.0.1\r\nUser-Agent: rollcall-bench\r\nAccept-Encoding: gzip\r\n"+
		"Content-Length: %d\r\n%s\r\n\r\n%s", method, target, len(body), strings.Join(headers, "\r\n"), body)
}

// Client sends each request on an idle connection, or on a new one. It costs a fraction of net/http's.
type Client struct {
	// Fallback, if set before any use, takes every request from the first that this server fails to answer.
	Fallback *Client
	fellBack atomic.Bool

	t    harness.T
	addr string

	mu   sync.Mutex
	idle []*connection
}

type connection struct {
	net.Conn
	reader *bufio.Reader
	body   bytes.Buffer
}

// NewClient returns a client of one server.
func NewClient(t harness.T, addr string) *Client {
	c := &Client{t: t, addr: addr}
	t.Cleanup(c.Close)
	return c
}

// Close closes the idle connections. The client can still be used.
func (c *Client) Close() {
	for conn := c.take(); conn != nil; conn = c.take() {
		conn.Close()
	}
}

func (c *Client) take() (conn *connection) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if last := len(c.idle) - 1; last >= 0 {
		conn, c.idle = c.idle[last], c.idle[:last]
	}
	return conn
}

// Exchange lends the reply's body, still compressed, to read.
func (c *Client) Exchange(request Request, read func(status int, body []byte)) {
	if !c.fellBack.Load() {
		err := c.exchange(request, read)
		if err == nil {
			return
		}
		if c.Fallback == nil {
			c.t.Fatalf("%.80q to %s: %v", request, c.addr, err)
		}
		c.fellBack.Store(true)
	}
	c.Fallback.Exchange(request, read)
}

func (c *Client) exchange(request Request, read func(status int, body []byte)) error {
	conn := c.take()
	reused := conn != nil
	if !reused {
		raw, err := net.Dial("tcp", c.addr)
		if err != nil {
			return err
		}
		conn = &connection{Conn: raw, reader: bufio.NewReader(raw)}
	}
	status, closed, err := conn.exchange(request)
	if err == nil {
		read(status, conn.body.Bytes())
	}
	if err == nil && !closed {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.idle = append(c.idle, conn)
		return nil
	}
	conn.Close()
	if err != nil && reused { // Tomcat closes idle connections
		return c.exchange(request, read)
	}
	return err
}

func (c *connection) exchange(request Request) (status int, closed bool, err error) {
	_ = c.SetDeadline(time.Now().Add(harness.Patience)) // fails only on a closed connection, as the write then does
	if _, err := c.Write(request); err != nil {
		return 0, true, err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return 0, true, err
	}
	defer response.Body.Close()
	c.body.Reset()
	_, err = c.body.ReadFrom(response.Body)
	return response.StatusCode, response.Close, err
}

// Read ends the run unless the reply is a 2xx, and lends its body to read.
func (c *Client) Read(request Request, read func(body []byte)) {
	c.Exchange(request, func(status int, body []byte) {
		if status/100 != 2 {
			c.t.Fatalf("%.120q to %s: status %d: %.200q", request, c.addr, status, body)
		}
		read(body)
	})
}

// Do ends the run unless the reply is a 2xx.
func (c *Client) Do(request Request) { c.Read(request, func([]byte) {}) }

// DoAll sends the requests over so many connections at once.
func (c *Client) DoAll(connections int, requests []Request) {
	ClosedLoop(connections, func(n int) bool { return n < len(requests) }, func(n int) { c.Do(requests[n]) })
}

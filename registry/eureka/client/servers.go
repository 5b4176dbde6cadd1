package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rollcall-mesh/rollcall/registry/eureka/serviceurl"
)

// NewAll returns a client of each server in a list, less blanks and repeats. A bare address stands for its /eureka/.
// A URL's credentials are sent as basic auth, and appear in no error. The transport may be nil.
func NewAll(serviceURLs []string, transport http.RoundTripper) ([]*Client, error) {
	urls, err := serviceurl.ParseAll(serviceURLs)
	var clients []*Client
	for _, base := range urls {
		c := newClient(base, transport)
		if !slices.ContainsFunc(clients, func(other *Client) bool { return other.base == c.base }) {
			clients = append(clients, c)
		}
	}
	return clients, err
}

// Root is the server's address without credentials or Eureka's base path, such as http://10.0.0.2:8761.
func (c *Client) Root() string { return TrimBase(c.base) }

// TrimBase drops Eureka's base path, and any slash after it, from the end of a URL or a path.
func TrimBase(address string) string {
	return strings.TrimSuffix(strings.TrimSuffix(strings.TrimRight(address, "/"), "/v2"), "/eureka")
}

// User returns the credentials of the service URL, or nil.
func (c *Client) User() *url.Userinfo { return cmp.Or(c.completed.Load(), c.user) }

// SetDefaultPassword completes a service URL that has a user but no password. A later call replaces the password.
func (c *Client) SetDefaultPassword(password string) {
	if _, set := c.user.Password(); c.user != nil && !set {
		c.completed.Store(url.UserPassword(c.user.Username(), password))
	}
}

// Relay repeats a caller's request at an escaped path below the service URL, and returns any reply.
// It carries the client's own credentials, and none of the caller's.
func (c *Client) Relay(ctx context.Context, r *http.Request, path string, body []byte) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, r.Method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery = r.URL.RawQuery
	for _, name := range []string{"Accept", "Content-Type"} {
		request.Header[name] = r.Header[name]
	}
	response, err := c.send(request)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", r.Method, c.base, err)
	}
	return response, nil
}

// TraceIP returns a context for calls, and a function that gives the IP address that the last of them went to.
func TraceIP(ctx context.Context) (traced context.Context, ip func() string) {
	var last atomic.Pointer[string]
	last.Store(new(""))
	traced = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(info httptrace.GotConnInfo) {
		host, _, _ := net.SplitHostPort(info.Conn.RemoteAddr().String()) // a TCP address always splits
		last.Store(&host)
	}})
	return traced, func() string { return *last.Load() }
}

// HasStatus reports whether an error is a reply with one of the given codes.
func HasStatus(err error, codes ...int) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok && slices.Contains(codes, status.Code)
}

// Health is what real exchanges have shown of a server.
type Health struct {
	Server *Client
	// Problem is empty while exchanges succeed.
	Problem     string
	LastContact time.Time
}

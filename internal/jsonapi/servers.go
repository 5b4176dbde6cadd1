package jsonapi

import (
	"context"
	"net/http"
	"net/url"
	"time"
)

// RequestTimeout applies to each server in turn. It outlasts a node's wait for the others, and a poll for events.
const RequestTimeout = 15 * time.Second

// Servers are nodes that can stand in for each other. Calls reorder them, so one goroutine at a time may use them.
type Servers []*Client

// NewServers takes URLs as people have them.
func NewServers(urls []string, transport http.RoundTripper) (servers Servers, err error) {
	servers = make(Servers, len(urls))
	for i, server := range urls {
		if servers[i], err = NewClient(server, transport); err != nil {
			return nil, err
		}
	}
	return servers, nil
}

// Try moves on from a server that cannot answer, and stays with the one that does.
func Try[T any](ctx context.Context, servers Servers, call func(*Client) (T, error)) (reply T, err error) {
	for range servers {
		reply, err = call(servers[0])
		if err == nil || IsFinal(err) || ctx.Err() != nil {
			break
		}
		copy(servers, append(servers[1:], servers[0]))
	}
	return reply, err
}

// CallAny is Call on the first server that answers.
func CallAny[T any](ctx context.Context, servers Servers, method, route string, query url.Values) (T, error) {
	return Try(ctx, servers, func(server *Client) (T, error) {
		attempt, cancel := context.WithTimeout(ctx, RequestTimeout)
		defer cancel()
		return Call[T](attempt, server, method, route, query)
	})
}

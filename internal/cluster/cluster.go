// Package cluster lets a node speak for all: it knows the other members, puts a question to each, and works out
// whether every proxy, on whichever node, has applied a change.
package cluster

import (
	"context"
	"net/http"
	"net/url"
	"sync"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
)

// Options configure a Cluster.
type Options struct {
	// Name is this node's.
	Name  string
	Guard *auth.Guard
	// Backend lists the other members, and Transport reaches them.
	Backend   func() registry.BackendStatus
	Transport http.RoundTripper
	// Summary describes this node to the others.
	Summary func() Summary
	// Key, if set, lets other nodes that send it use the routes under Prefix, and no others.
	Key string
}

// Cluster is one node's knowledge of the others. It is safe for concurrent use.
type Cluster struct {
	opts Options
	mux  *http.ServeMux

	mu sync.Mutex
	// surveyed holds each member's last answer, by URL.
	surveyed map[string]answer[Summary]
	left     []Departure
}

// New returns a Cluster that knows its members by URL alone until Run has asked them.
func New(opts Options) *Cluster {
	c := &Cluster{opts: opts, mux: http.NewServeMux()}
	Share(c, "node", func(context.Context, url.Values) (Summary, error) { return opts.Summary(), nil })
	return c
}

// Name is this node's.
func (c *Cluster) Name() string { return c.opts.Name }

// ServeHTTP answers other nodes, under Prefix.
func (c *Cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) { c.mux.ServeHTTP(w, r) }

// Run keeps each member's Summary current until ctx is done.
func (c *Cluster) Run(ctx context.Context) {
	for c.survey(ctx); wait.For(ctx, surveyInterval); {
		c.survey(ctx)
	}
}

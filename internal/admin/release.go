package admin

import (
	"context"
	"net/url"
	"strconv"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/registry"
)

// Released is the outcome of releasing self-preservation's holds on every node.
type Released struct {
	// Evicted is the most that any node evicted. Nodes hold much the same leases, so their counts do not add up.
	Evicted int           `json:"evicted"`
	Nodes   []NodeRelease `json:"nodes"`
	// Unanswered nodes may still hold theirs.
	Unanswered []cluster.Unanswered `json:"unanswered"`
}

// NodeRelease is one node's part in a release.
type NodeRelease struct {
	Node    string `json:"node"`
	Evicted int    `json:"evicted"`
}

func (a *API) release(ctx context.Context, query url.Values) (released Released, err error) {
	if query.Has("atMost") {
		agreed, err := strconv.Atoi(query.Get("atMost"))
		if err != nil || agreed < 0 {
			return Released{}, jsonapi.BadRequest("atMost must be a number of leases")
		}
		if held := len(a.opts.Registry.Preservation().Held); held > agreed {
			return Released{}, jsonapi.Conflict("self-preservation now holds %s, not %d, so nothing was evicted", words.Plural(held, "lease"), agreed)
		}
	}
	origin := originOf(ctx)
	released.Nodes, released.Unanswered, err = a.askRelease(ctx, url.Values{"by": {origin.Actor}, "from": {origin.Addr}})
	for _, node := range released.Nodes {
		released.Evicted = max(released.Evicted, node.Evicted)
	}
	return released, err
}

func (a *API) localRelease(_ context.Context, query url.Values) (NodeRelease, error) {
	origin := registry.Origin{Source: registry.FromOperator, Actor: query.Get("by"), Addr: query.Get("from")}
	return NodeRelease{a.opts.Name, a.opts.Registry.Release(origin)}, nil
}

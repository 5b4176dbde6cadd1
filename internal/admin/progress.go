package admin

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
)

// DefaultProxyGrace is how long a disconnected proxy is waited for. The shipped bootstraps retry within 4 s.
const DefaultProxyGrace = 10 * time.Second

// Progress says what may still send traffic to a drained instance.
type Progress struct {
	// Done says that Waiting is empty. Callers that poll Eureka are a separate matter.
	Done    bool               `json:"done"`
	Waiting []cluster.Obstacle `json:"waiting"`
	// Acknowledged counts the connected proxies that subscribe to its services and do not have it.
	Acknowledged int `json:"acknowledged"`
	// Lost proxies disconnected with the endpoint and have outstayed the grace. They are presumed to have stopped.
	Lost []cluster.Obstacle `json:"lost"`

	// Unlisted says that every node has answered, and none shows the instance as UP. Callers' caches count from then.
	Unlisted bool `json:"unlisted"`
	// Pollers are the latest few callers to fetch from the Eureka API.
	Pollers []cluster.Poller `json:"pollers"`
	// PollersUnknown says that a node has started or left too lately for its callers to have been seen.
	PollersUnknown bool `json:"pollersUnknown,omitempty"`
	// Foreign lists the other Eureka servers that share this registry. Their callers cannot be seen from here.
	Foreign []string `json:"foreign"`
}

func (a *API) getProgress(ctx context.Context, query url.Values) (Progress, error) {
	key, err := keyOf(query)
	if err != nil {
		return Progress{}, err
	}
	grace, err := durationOf(query, "grace", DefaultProxyGrace)
	if err != nil {
		return Progress{}, err
	}
	t, err := parseTarget(query)
	if err != nil {
		return Progress{}, err
	}
	if len(t.services) == 0 {
		var known bool
		if t, known = a.targetNamed(key); !known {
			return Progress{}, a.noSuchInstance(key)
		}
	}
	reach, err := a.reach(ctx, t)
	return reach.progress(grace), err
}

func (r clusterReach) progress(grace time.Duration) Progress {
	p := Progress{Unlisted: len(r.unanswered) == 0, Pollers: first(r.pollers, maxPollers), Foreign: first(r.foreign, MaxLimit)}
	acks := cluster.Acks{Waiting: []cluster.Obstacle{}, Lost: []cluster.Obstacle{}}
	acks.WaitForMissing(r.unanswered, r.left, grace)
	for _, node := range r.left {
		p.PollersUnknown = p.PollersUnknown || time.Since(node.At) < pollInterval
	}
	for _, node := range r.nodes {
		switch {
		case node.NotReady != "":
			p.Unlisted = false
			acks.WaitForNode(node.Node, "is not ready: "+node.NotReady)
		case node.Listed:
			p.Unlisted = false
			acks.WaitForNode(node.Node, "shows the instance as UP")
		case len(node.Twins) > 0:
			acks.WaitForNode(node.Node, twinText(node))
		case node.Restarted != nil && node.Restarted.Duration() < grace:
			acks.WaitForNode(node.Node, fmt.Sprintf("started %s ago, and its proxies may not have reconnected", node.Restarted))
		}
		p.PollersUnknown = p.PollersUnknown || node.Restarted != nil && node.Restarted.Duration() < pollInterval
	}
	for _, proxy := range newProxies(slices.Clone(r.proxies), nil, len(r.proxies)).Proxies {
		acks.Count(proxy, proxy.Sends == cluster.No, grace)
	}
	p.Done, p.Waiting, p.Acknowledged, p.Lost = acks.Done(), acks.Waiting, acks.Accepted, acks.Lost
	return p
}

func twinText(node nodeReach) string {
	if twin := node.Twins[0]; twin.App != "" {
		return fmt.Sprintf("lists or routes to the same address as %s", twin)
	}
	return "routes to the same address as a static endpoint of the policy"
}

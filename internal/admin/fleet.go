package admin

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/xds"
)

// returnsInterval is how often a node that has lost a proxy asks whether another node has it.
const returnsInterval = 5 * time.Second

// Fleet counts the proxies of every node. Other nodes' counts are a few seconds old.
type Fleet struct {
	cluster.Tally
	Disconnected int `json:"disconnected"`
}

// followReturns notes which of this node's lost connections have been replaced by one to another node, so that the
// status need not wait for other nodes.
func (a *API) followReturns(ctx context.Context) {
	for wait.For(ctx, returnsInterval) {
		if len(a.opts.Backend().Members) == 0 || a.summary().Disconnected == 0 {
			continue
		}
		reports, _, err := a.askProxies(ctx, url.Values{"recent": {"true"}})
		if err != nil {
			continue
		}
		var elsewhere []cluster.Proxy
		for _, report := range reports[1:] {
			elsewhere = append(elsewhere, report.Proxies...)
		}
		a.elsewhere.Store(&elsewhere)
	}
}

// countDisconnected counts the proxies that have left this node, and have connected to none since.
func (a *API) countDisconnected(connected []xds.ProxyStatus) (count int) {
	absent := a.opts.XDS.Absent()
	if len(absent) == 0 {
		return 0
	}
	var proxies []cluster.Proxy
	if elsewhere := a.elsewhere.Load(); elsewhere != nil {
		for _, p := range *elsewhere {
			proxies = append(proxies, cluster.Proxy{ID: p.ID, Address: p.Address, Since: p.Since})
		}
	}
	for _, p := range connected {
		proxies = append(proxies, cluster.Proxy{ID: p.Node, Address: p.Address, Since: p.Since})
	}
	for _, p := range absent {
		proxies = append(proxies, a.cluster.Describe(p))
	}
	for _, p := range cluster.WithoutReturned(proxies) {
		if p.State == cluster.Disconnected {
			count++
		}
	}
	return count
}

// judgeFleet is green only if every node is heard, and none can have forgotten a proxy that it would still remember.
func judgeFleet(self cluster.Summary, members []cluster.Member, left []cluster.Departure) (Fleet, Verdict) {
	nodes, unheard := []cluster.Summary{self}, 0
	for _, m := range members {
		if m.Version != "" {
			nodes = append(nodes, m.Summary)
		} else if !m.Foreign {
			unheard++
		}
	}
	var f Fleet
	for _, node := range nodes {
		f.InSync, f.Behind, f.Rejecting = f.InSync+node.Proxies.InSync, f.Behind+node.Proxies.Behind, f.Rejecting+node.Proxies.Rejecting
		f.Disconnected += node.Disconnected
	}
	var t troubles
	t.add(Bad, f.Rejecting, "rejecting")
	t.add(Caution, f.Behind, "behind")
	t.add(Caution, f.Disconnected, "disconnected")
	if unheard > 0 {
		t.tone, t.parts = cmp.Or(t.tone, Caution), append(t.parts, "unknown on "+words.Plural(unheard, "node"))
	}
	switch {
	case t.tone != "":
		return f, t.verdict()
	case f.InSync == 0:
		return f, Verdict{Neutral, "none connected"}
	case len(left) > 0:
		return f, Verdict{Neutral, "some may be missing since " + left[0].Node + " left"}
	}
	if i := slices.IndexFunc(nodes, func(node cluster.Summary) bool { return node.Restarted }); i >= 0 {
		return f, Verdict{Neutral, "some may be missing since " + nodes[i].Name + " started"}
	}
	return f, Verdict{Good, "all in sync"}
}

func judgeMember(m cluster.Member) Verdict {
	switch {
	case m.Problem != "":
		return Verdict{Bad, m.Problem}
	case m.NotReady != "":
		return Verdict{Caution, "not ready: " + m.NotReady}
	case m.Version == "" && (!m.Foreign || m.LastContact.IsZero()):
		return Verdict{Neutral, "not heard yet"}
	}
	return Verdict{Good, "ok"}
}

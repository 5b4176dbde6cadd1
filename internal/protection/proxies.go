package protection

import (
	"context"
	"net/url"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
	"github.com/rollcall-mesh/rollcall/xds"
)

// tally counts the proxies that have something, and those that lack it.
type tally struct {
	With    int `json:"with"`
	Without int `json:"without"`
}

func (t tally) plus(other tally) tally { return tally{t.With + other.With, t.Without + other.Without} }

func one(has bool) tally {
	if has {
		return tally{With: 1}
	}
	return tally{Without: 1}
}

// nodeProxies describes the proxies that are connected to one node.
type nodeProxies struct {
	// Policy is the digest of the node's.
	Policy string `json:"policy"`
	// Rules counts, by sidecarKey, the inbound sidecars that have accepted their latest rules.
	Rules map[string]tally `json:"rules"`
	// Certificates counts each app's proxies by whether they have one.
	Certificates map[string]tally `json:"certificates"`
}

// sidecarKey has no address, since a sidecar may reach Rollcall from another than the one that its app registers.
func sidecarKey(app string, port uint16) string {
	return strings.ToLower(app) + ":" + strconv.Itoa(int(port))
}

func (i *Inspector) localProxies(context.Context, url.Values) (nodeProxies, error) {
	node := nodeProxies{Policy: i.opts.Policy().Digest(), Rules: map[string]tally{}, Certificates: map[string]tally{}}
	behind := map[uint64]bool{}
	for _, kind := range []snapshot.Type{snapshot.Listeners, snapshot.Routes} {
		for _, w := range i.opts.XDS.Watchers(snapshot.Ref{Type: kind, Name: snapshot.InboundListener}) {
			behind[w.ID] = behind[w.ID] || w.State != xds.InSync
		}
	}
	for _, p := range i.opts.XDS.Proxies() {
		app := strings.ToLower(p.Cluster)
		node.Certificates[app] = node.Certificates[app].plus(one(p.Profile.Identified))
		if port := p.Profile.InboundPort; port != 0 {
			isBehind, asked := behind[p.ID]
			node.Rules[sidecarKey(app, port)] = node.Rules[sidecarKey(app, port)].plus(one(asked && !isBehind))
		}
	}
	return node, nil
}

// proxies is nodeProxies for the whole cluster. The zero value says that nothing has been asked yet.
type proxies struct {
	policy              *policy.Policy
	rules, certificates map[string]tally
	unanswered          []cluster.Unanswered
}

func (i *Inspector) survey(ctx context.Context) *proxies {
	all := &proxies{policy: i.opts.Policy(), rules: map[string]tally{}, certificates: map[string]tally{}}
	var nodes []nodeProxies
	nodes, all.unanswered, _ = i.askProxies(ctx, nil) // this node's own answer cannot fail
	for _, node := range nodes {
		for key, sidecars := range node.Rules {
			if node.Policy != nodes[0].Policy { // what they have accepted is another policy's rules
				sidecars = tally{Without: sidecars.With + sidecars.Without}
			}
			all.rules[key] = all.rules[key].plus(sidecars)
		}
		for app, count := range node.Certificates {
			all.certificates[app] = all.certificates[app].plus(count)
		}
	}
	if ctx.Err() == nil {
		i.surveyed.Store(all)
	}
	return all
}

package protection

import (
	"context"
	"net/netip"
	"net/url"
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
	// Lenders are the apps with a sidecar that makes calls for other machines, under the app's certificate.
	Lenders []string `json:"lenders,omitempty"`
}

func sidecarKey(app string, at netip.AddrPort) string {
	return strings.ToLower(app) + " " + at.String()
}

// inboundAddresses are where callers may reach a proxy. One that names no address is at the one that it connects from.
func inboundAddresses(p xds.Identity) (all []netip.AddrPort) {
	if p.Profile.InboundPort == 0 {
		return nil
	}
	for text := range strings.SplitSeq(p.Profile.InboundAddresses, ",") {
		ip, err := netip.ParseAddr(text)
		if err != nil || ip.IsUnspecified() {
			peer, _ := netip.ParseAddrPort(p.Address) // one that is no address matches no instance
			ip = peer.Addr()
		}
		all = append(all, netip.AddrPortFrom(ip.Unmap(), p.Profile.InboundPort))
	}
	return all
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
		if p.Profile.Identified && p.Profile.Role == snapshot.Sidecar && !p.Profile.Listen.Addr().IsLoopback() {
			node.Lenders = append(node.Lenders, app)
		}
		isBehind, asked := behind[p.ID]
		for _, at := range inboundAddresses(p.Identity) {
			node.Rules[sidecarKey(app, at)] = node.Rules[sidecarKey(app, at)].plus(one(asked && !isBehind))
		}
	}
	return node, nil
}

// proxies is nodeProxies for the whole cluster. The zero value says that nothing has been asked yet.
type proxies struct {
	policy              *policy.Policy
	rules, certificates map[string]tally
	lenders             map[string]bool
	unanswered          []cluster.Unanswered
}

func (i *Inspector) survey(ctx context.Context) *proxies {
	all := &proxies{policy: i.opts.Policy(), rules: map[string]tally{}, certificates: map[string]tally{}, lenders: map[string]bool{}}
	var nodes []nodeProxies
	nodes, all.unanswered, _ = i.askProxies(ctx, nil) // this node's own answer cannot fail
	for _, node := range nodes {
		for key, sidecars := range node.Rules {
			if node.Policy != nodes[0].Policy { // what they have accepted is another policy's rules
				sidecars = tally{Without: sidecars.With + sidecars.Without}
			}
			all.rules[key] = all.rules[key].plus(sidecars)
		}
		for _, app := range node.Lenders {
			all.lenders[app] = true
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

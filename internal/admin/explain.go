package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
	"github.com/rollcall-mesh/rollcall/xds"
)

// Outcome is what one step means for an instance's traffic.
type Outcome string

// The outcomes.
const (
	Pass Outcome = "ok"
	Warn Outcome = "warning"
	Stop Outcome = "stop"
)

// Step is one stage on the way from an instance's lease to its callers.
type Step struct {
	// Name is lease, status, policy, endpoint, proxies, nodes, callers or traffic.
	Name    string  `json:"name"`
	Outcome Outcome `json:"outcome"`
	Text    string  `json:"text"`
}

// Explanation says why an instance gets traffic, or does not.
type Explanation struct {
	registry.Key
	Verdict string  `json:"verdict"`
	Outcome Outcome `json:"outcome"`
	Steps   []Step  `json:"steps"`
	// Instance is nil for one that has lately gone.
	Instance *Instance `json:"instance"`
	// Lapsed is set for one that has gone and still has an override.
	Lapsed     *Lapsed             `json:"lapsed,omitempty"`
	Placements []catalog.Placement `json:"placements"`
	// Watchers are the proxies that subscribe to its services.
	Watchers Proxies `json:"watchers"`
	Events   []Event `json:"events"`
}

const eventsExplained = 20

func (a *API) explainInstance(ctx context.Context, query url.Values) (Explanation, error) {
	key, err := keyOf(query)
	if err != nil {
		return Explanation{}, err
	}
	limit, err := limitOf(query)
	if err != nil {
		return Explanation{}, err
	}
	x := Explanation{Key: key, Events: a.eventsAbout(key, eventsExplained)}
	entry := a.opts.Registry.Get(key)
	if entry == nil {
		if len(x.Events) == 0 {
			return Explanation{}, a.noSuchInstance(key)
		}
		a.explainEnded(&x)
		x.Placements, x.Watchers = []catalog.Placement{}, newProxies(nil, nil, limit)
		return x, nil
	}
	x.Instance = new(a.describe(entry, a.newPlacer()))
	t := a.targetOf(entry)
	if !x.Instance.Routed && entry.Status == registry.Up {
		// Another app may have displaced it, and what proxies send to that app is not its traffic.
		t.services = entry.Services
	}
	reach, err := a.reach(ctx, t)
	if err != nil {
		return Explanation{}, err
	}
	x.Placements = first(a.opts.Catalog.ExplainInstance(key), MaxLimit)
	x.Watchers = newProxies(reach.proxies, reach.unanswered, limit)

	x.Steps = []Step{leaseStep(x.Instance), statusStep(x.Instance)}
	policies, routed := a.opts.Config().Policy, never
	for _, p := range x.Placements {
		var empty []EmptySubset
		for _, count := range a.opts.Catalog.Census(p.Service) {
			empty = emptySubsets(count, policies)
		}
		step := policyStep(p, policies)
		if p.Routed() {
			here := routingOf(p, policies.Service(p.Service), empty)
			if routed = max(routed, here); here != byRoute {
				step.Outcome, step.Text = Warn, step.Text+routingTexts[here]
			}
		}
		x.Steps = append(x.Steps, step)
		for _, subset := range empty {
			x.Steps = append(x.Steps, Step{"policy", Warn, "subset " + subset.String()})
		}
		x.Steps = append(x.Steps, endpointStep(p))
	}
	sending := countSending(reach.proxies)
	x.Steps = append(x.Steps, proxyStep(x.Instance, sending, x.Watchers))
	x.Steps = append(x.Steps, reach.nodeSteps(x.Instance)...)
	if len(reach.pollers) > 0 || len(reach.foreign) > 0 {
		x.Steps = append(x.Steps, reach.callerStep(x.Instance))
	}
	x.Outcome, x.Verdict = verdict(x, routed, sending, reach.blindSpot())
	a.explainTraffic(ctx, &x)
	return x, nil
}

func (a *API) explainEnded(x *Explanation) {
	x.Outcome, x.Verdict = Stop, "It is no longer registered."
	lapsed, found := a.opts.Registry.LapsedOverride(x.Key)
	if !found {
		last := x.Events[len(x.Events)-1]
		x.Steps = []Step{{"lease", Stop, fmt.Sprintf("%s %s ago, by %s", last.Kind, words.Span(time.Since(last.At)), last.Cause())}}
		return
	}
	x.Lapsed = new(a.describeLapsed(lapsed))
	x.Verdict = fmt.Sprintf("It is no longer registered, but is still %s, and will be if it registers again within %s.", x.Lapsed.Kind, words.Span(time.Until(lapsed.Until)))
	x.Steps = []Step{
		{"lease", Stop, fmt.Sprintf("ended; it was last heard %s ago", words.Span(time.Since(lapsed.HeardAt)))},
		{"status", Stop, fmt.Sprintf("%s, from %s; rollcall undrain removes it", lapsed.Override.Status, overrideText(x.Lapsed.Event))},
	}
}

func overrideText(set Event) string {
	return fmt.Sprintf("an override set %s ago by %s", words.Span(time.Since(set.At)), set.Cause())
}

func leaseStep(i *Instance) Step {
	lease := i.Lease
	renewed := fmt.Sprintf("renewed %s ago", lease.RenewedAgo)
	switch {
	case i.Imported != "":
		return Step{"lease", Pass, fmt.Sprintf("none; it is listed for as long as %s lists it", i.Imported)}
	case lease.Left == nil:
		return Step{"lease", Pass, "kept by the mirrored server"}
	case lease.Held != "":
		return Step{"lease", Warn, fmt.Sprintf("%s and run out, but self-preservation holds it for up to %s: %s",
			renewed, words.Span(time.Until(lease.HeldUntil)), lease.Held)}
	case *lease.Left < 0:
		return Step{"lease", Warn, renewed + " and run out, but this node cannot yet tell that it is renewed nowhere else"}
	case lease.Silent:
		return Step{"lease", Warn, fmt.Sprintf("%s, though due every %s; it ends in %s", renewed, lease.Interval, lease.Left)}
	}
	return Step{"lease", Pass, fmt.Sprintf("%s; %s of %s left", renewed, lease.Left, lease.Duration)}
}

func statusStep(i *Instance) Step {
	step := Step{"status", Pass, fmt.Sprintf("%s, as it reports itself", i.Status)}
	if i.Status != registry.Up {
		step.Outcome = Stop
	}
	if i.Overridden == nil {
		return step
	}
	override := overrideText(*i.Overridden)
	if i.Status == i.Override {
		step.Text = fmt.Sprintf("%s, from %s; it reports itself %s", i.Status, override, i.OwnStatus)
	} else {
		step.Text += fmt.Sprintf(", which comes before %s from %s", i.Override, override)
	}
	return step
}

func policyStep(p catalog.Placement, policies *policy.Policy) Step {
	service, whose := policies.Service(p.Service), "has its own policy"
	if service == policies.Defaults() {
		whose = "uses the default policy"
	}
	step := Step{"policy", Pass, fmt.Sprintf("%s %s: %s, by %s, zones: %s", p.Service, whose, service.Balancing, service.Address, service.Zones.Mode)}
	if len(p.Subsets) > 0 {
		step.Text += "; in subset " + strings.Join(p.Subsets, ", ")
	}
	return step
}

func endpointStep(p catalog.Placement) Step {
	if !p.Routed() {
		return Step{"endpoint", Stop, fmt.Sprintf("not an endpoint of %s: %s", p.Service, p.Reason)}
	}
	text := fmt.Sprintf("%s in %s, weight %d", p.Address, p.Service, p.Weight)
	if p.Zone != "" {
		text += ", zone " + p.Zone
	}
	if p.TLS {
		text += ", over TLS"
	}
	if p.Avoided {
		return Step{"endpoint", Warn, text + "; suspect, so a proxy calls it only while it has no other: " + p.Suspect}
	}
	if p.Suspect != "" {
		return Step{"endpoint", Warn, text + "; suspect, so a proxy calls it only while it passes that proxy's check: " + p.Suspect}
	}
	return Step{"endpoint", Pass, text}
}

// countSending counts connected proxies by what they send, and disconnected ones that had the address as Maybe.
func countSending(proxies []cluster.Proxy) map[cluster.Sends]int {
	sending := map[cluster.Sends]int{}
	for _, proxy := range proxies {
		if proxy.State != cluster.Disconnected {
			sending[proxy.Sends]++
		} else if proxy.Sends != cluster.No {
			sending[cluster.Maybe]++
		}
	}
	return sending
}

func proxyStep(i *Instance, sending map[cluster.Sends]int, watchers Proxies) Step {
	if watchers.Total == 0 {
		return Step{"proxies", Warn, "no proxy subscribes to " + strings.Join(i.Services, " or ")}
	}
	step := Step{"proxies", Pass, "in use on " + words.Share(sending[cluster.Yes], watchers.Total, "proxy")}
	if n := sending[cluster.Standby]; n > 0 {
		step.Text += fmt.Sprintf("; on standby on %d, behind a nearer zone or a subset", n)
	}
	if n := sending[cluster.Maybe]; n > 0 {
		step.Text += fmt.Sprintf("; unknown on %d", n)
	}
	if watchers.InSync < watchers.Total {
		step.Outcome = Warn
		step.Text += fmt.Sprintf("; %d not in sync", watchers.Total-watchers.InSync)
	}
	if !i.Routed && sending[cluster.Yes]+sending[cluster.Standby] > 0 {
		step.Outcome = Warn
	}
	return step
}

// nodeSteps has a step for each node that did not answer, or that sees things differently.
func (r clusterReach) nodeSteps(i *Instance) []Step {
	var steps []Step
	for _, silent := range r.unanswered {
		steps = append(steps, Step{"nodes", Warn, silent.Node + " did not answer, so its proxies are missing: " + silent.Reason})
	}
	for n, node := range r.nodes {
		switch {
		case node.NotReady != "":
			steps = append(steps, Step{"nodes", Warn, node.Node + " is not ready: " + node.NotReady})
		case node.Listed && i.Status != registry.Up:
			steps = append(steps, Step{"nodes", Warn, node.Node + " shows it as UP"})
		case !node.Listed && i.Status == registry.Up:
			steps = append(steps, Step{"nodes", Warn, node.Node + " does not show it as UP"})
		case n == 0 && len(node.Twins) > 0:
			steps = append(steps, Step{"nodes", Warn, node.Node + " " + twinText(node)})
		}
	}
	return steps
}

// blindSpot names a node that has lately started or left, and so has lost track of the proxies that it had.
func (r clusterReach) blindSpot() string {
	for _, node := range r.nodes {
		if node.Restarted != nil && node.Restarted.Duration() < xds.AbsenceRemembered {
			return fmt.Sprintf("node %s started %s ago", node.Node, node.Restarted)
		}
	}
	if len(r.left) > 0 {
		return fmt.Sprintf("node %s left %s ago", r.left[0].Node, words.Span(time.Since(r.left[0].At)))
	}
	return ""
}

func (r clusterReach) callerStep(i *Instance) Step {
	var who string
	if len(r.pollers) > 0 {
		who = fmt.Sprintf("callers poll the Eureka API, most lately %s, %s ago", r.pollers[0], r.pollers[0].Ago)
	} else {
		who = "callers may poll " + r.foreign[0]
	}
	if i.Status == registry.Up {
		return Step{"callers", Pass, who + "; they see it as UP and can call it directly"}
	}
	return Step{"callers", Warn, who + "; they keep an instance for about a minute after it stops being UP"}
}

func verdict(x Explanation, routed routing, sending map[cluster.Sends]int, blindSpot string) (Outcome, string) {
	i := x.Instance
	why := cmp.Or(i.Reason, "it serves no name")
	if i.Status == registry.OutOfService && i.Override == registry.OutOfService {
		why = "it is drained"
	}
	switch using := sending[cluster.Yes] + sending[cluster.Standby]; {
	case !i.Routed && using > 0:
		return Warn, fmt.Sprintf("It should get no traffic, because %s, but its address is still on %s.", why, words.Plural(using, "proxy"))
	case !i.Routed && (sending[cluster.Maybe] > 0 || len(x.Watchers.Unanswered) > 0):
		return Warn, fmt.Sprintf("It should get no traffic, because %s, but not every proxy has confirmed that.", why)
	case !i.Routed && blindSpot != "":
		return Warn, fmt.Sprintf("It should get no traffic, because %s, but %s, and a proxy that has not reconnected may still send to it.", why, blindSpot)
	case !i.Routed:
		return Stop, fmt.Sprintf("It gets no traffic from connected proxies, because %s.", why)
	case x.Watchers.Rejecting > 0:
		return Warn, fmt.Sprintf("It is an endpoint, but its service's configuration is rejected by %s, so calls from there may fail.",
			words.Share(x.Watchers.Rejecting, x.Watchers.Total, "proxy"))
	case routed == never:
		return Stop, "It is an endpoint, but no route leads to it."
	case slices.ContainsFunc(x.Placements, func(p catalog.Placement) bool { return p.Avoided }):
		return Warn, fmt.Sprintf("It is suspect, because %s. For a while, proxies call it only if they have no other.", i.Suspect)
	case i.Suspect != "":
		if why = i.Suspect; i.Lease.Held != "" {
			why += " and self-preservation holds its lease"
		}
		return Warn, fmt.Sprintf("It is suspect, because %s. Each proxy checks it, and calls it only while it answers.", why)
	case using == 0:
		return Warn, "It is an endpoint, but no proxy is known to have it."
	case sending[cluster.Yes] > 0 && routed == forEmptySubset:
		return Warn, "No route names it, but it may get the requests of a subset that has no instance."
	case sending[cluster.Yes] == 0 || routed == asFallback:
		return Warn, "It is on standby: proxies send to it only when the instances that they prefer fail."
	}
	return Pass, fmt.Sprintf("It gets traffic from %s.", words.Plural(sending[cluster.Yes], "proxy"))
}

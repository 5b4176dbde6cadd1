package admin

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"time"

	endpointv3 "github.com/envoyproxy/go-control-plane/envoy/config/endpoint/v3"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/words"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
	"github.com/rollcall-mesh/rollcall/xds"
)

var leastFirst = []cluster.Sends{cluster.No, cluster.Standby, cluster.Yes}

func most(a, b cluster.Sends) cluster.Sends {
	return leastFirst[max(slices.Index(leastFirst, a), slices.Index(leastFirst, b))]
}

// target is an instance as proxies know it: by address. It stands on its own, since the lease may end meanwhile.
type target struct {
	key       registry.Key
	services  []string
	addresses []netip.AddrPort
	upAt      time.Time
	// ended says that its addresses went with its lease, so only a proxy that is in sync is known not to have them.
	ended bool
}

func (a *API) targetOf(entry *registry.Entry) target {
	addresses := a.opts.Catalog.Addresses(entry.Key)
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	// One process may have registered as several apps.
	services := slices.Concat(entry.Services, a.opts.Catalog.ServicesBeside(entry.Key))
	return target{key: entry.Key, services: services, addresses: slices.Compact(addresses), upAt: entry.UpAt}
}

// targetNamed finds an instance that is registered, has lately gone, or still has an override.
func (a *API) targetNamed(key registry.Key) (t target, known bool) {
	if entry := a.opts.Registry.Get(key); entry != nil {
		return a.targetOf(entry), true
	}
	if last := a.eventsAbout(key, 1); len(last) > 0 {
		return a.targetAfter(last[0]), true
	}
	return target{}, false
}

// targetAfter is the target of an instance that has gone. Others that it shared its address with are the same
// process. One that has registered there since is a successor.
func (a *API) targetAfter(last Event) target {
	t := target{key: last.Key, services: last.Services, upAt: last.upAt, ended: true}
	for _, key := range a.nearest(last.Address) {
		if other := a.opts.Registry.Get(key); other != nil && other.RegisteredAt.Before(last.At) && other.Status == registry.Up {
			t.services, t.addresses = slices.Concat(t.services, other.Services), append(t.addresses, a.opts.Catalog.Addresses(key)...)
		}
	}
	return t
}

func (t target) query() url.Values {
	query := KeyQuery(t.key)
	query["service"] = t.services
	for _, address := range t.addresses {
		query.Add("address", address.String())
	}
	if t.ended {
		query.Set("ended", "true")
	}
	if !t.upAt.IsZero() {
		query.Set("upAt", t.upAt.UTC().Format(time.RFC3339Nano))
	}
	return query
}

func parseTarget(query url.Values) (t target, err error) {
	t.key, t.services = registry.NewKey(query.Get("app"), query.Get("id")), slices.Compact(slices.Sorted(slices.Values(query["service"])))
	t.ended = query.Has("ended")
	for _, text := range query["address"] {
		address, err := netip.ParseAddrPort(text)
		if err != nil {
			return t, jsonapi.BadRequest("address must be an IP address and a port, not %q", text)
		}
		t.addresses = append(t.addresses, address)
	}
	if query.Has("upAt") {
		if t.upAt, err = time.Parse(time.RFC3339Nano, query.Get("upAt")); err != nil {
			return t, jsonapi.BadRequest("upAt must be a time in RFC 3339 form")
		}
	}
	return t, nil
}

// nodeReach is every way in which one node can still lead traffic to a target.
type nodeReach struct {
	Node     string `json:"node"`
	NotReady string `json:"notReady,omitempty"`
	// Listed says that its Eureka replies show the instance as UP.
	Listed bool `json:"listed"`
	// Twins are other instances, or static endpoints, that keep the address in one of the services.
	Twins []registry.Key `json:"twins,omitempty"`
	// Restarted is the node's uptime, if the instance was up before it. Its earlier proxies and callers are unknown.
	Restarted *words.Seconds   `json:"restarted,omitempty"`
	Pollers   []cluster.Poller `json:"pollers,omitempty"`
	Proxies   []cluster.Proxy  `json:"proxies,omitempty"`
}

func (a *API) localReach(_ context.Context, query url.Values) (nodeReach, error) {
	t, err := parseTarget(query)
	if err != nil {
		return nodeReach{}, err
	}
	reach := nodeReach{Node: a.opts.Name, NotReady: a.opts.Gate.Reason()}
	for _, caller := range a.pollers.List(pollerRemembered) {
		reach.Pollers = append(reach.Pollers, caller.Poller())
	}
	if entry := a.opts.Registry.Get(t.key); entry != nil {
		reach.Listed = entry.Status == registry.Up
	}
	if !t.upAt.IsZero() && t.upAt.Before(a.started) {
		reach.Restarted = new(words.SecondsOf(time.Since(a.started)))
	}
	// A host name may resolve differently here.
	finder := addressFinder{append(t.addresses, a.opts.Catalog.Addresses(t.key)...), map[string]cluster.Sends{}}
	var clusters []string
	for _, service := range t.services {
		// Explain comes first, since it brings the catalog up to date with the registry.
		report, _ := a.opts.Catalog.Explain(service)
		for _, p := range report.Placements {
			if p.Instance != t.key && finder.wants(a.addressesInUse(p)...) {
				reach.Twins = append(reach.Twins, p.Instance)
			}
		}
		clusters = append(clusters, a.opts.Catalog.Clusters(service)...)
	}
	for _, holding := range a.opts.XDS.Holdings(clusters) {
		proxy := a.cluster.Describe(holding)
		if t.key.ID != "" {
			if proxy.Sends, err = finder.inHolding(holding); err != nil {
				return nodeReach{}, err
			}
		}
		if t.ended && proxy.State != cluster.InSync {
			proxy.Sends = cluster.Maybe
		}
		reach.Proxies = append(reach.Proxies, proxy)
	}
	return reach, nil
}

// addressesInUse covers an UP instance that is no endpoint too: Eureka lists it, and one that is displaced is back
// at its next heartbeat.
func (a *API) addressesInUse(p catalog.Placement) []netip.AddrPort {
	if p.Routed() {
		return []netip.AddrPort{p.Address, netip.AddrPortFrom(p.Address.Addr(), p.GRPCPort)}
	}
	if entry := a.opts.Registry.Get(p.Instance); entry != nil && entry.Status == registry.Up {
		return a.opts.Catalog.Addresses(p.Instance)
	}
	return nil
}

// addressFinder looks for addresses in what proxies were sent. Versions would not do: in a busy service there is
// always some proxy that is behind, though it let go of these addresses long ago.
type addressFinder struct {
	addresses []netip.AddrPort
	byVersion map[string]cluster.Sends
}

func (f addressFinder) wants(addresses ...netip.AddrPort) bool {
	return slices.ContainsFunc(addresses, func(address netip.AddrPort) bool { return slices.Contains(f.addresses, address) })
}

func (f addressFinder) inHolding(holding xds.Holding) (cluster.Sends, error) {
	accepted, err := f.inAny(holding.Accepted)
	if err != nil || accepted != cluster.No {
		return accepted, err
	}
	inFlight, err := f.inAny(holding.InFlight)
	if inFlight != cluster.No || holding.Unknown && len(f.addresses) > 0 {
		return cluster.Maybe, err
	}
	return cluster.No, err
}

func (f addressFinder) inAny(resources []*snapshot.Resource) (cluster.Sends, error) {
	sends := cluster.No
	for _, resource := range resources {
		found, err := f.inResource(resource)
		if err != nil {
			return "", err
		}
		sends = most(sends, found)
	}
	return sends, nil
}

func (f addressFinder) inResource(resource *snapshot.Resource) (cluster.Sends, error) {
	if sends, known := f.byVersion[resource.Version]; known {
		return sends, nil
	}
	var assignment endpointv3.ClusterLoadAssignment
	if err := resource.Body.UnmarshalTo(&assignment); err != nil {
		return "", fmt.Errorf("reading the endpoints of %s: %w", resource.Name, err)
	}
	sends := cluster.No
	for _, locality := range assignment.Endpoints {
		for _, endpoint := range locality.LbEndpoints {
			socket := endpoint.GetEndpoint().GetAddress().GetSocketAddress()
			if ip, err := netip.ParseAddr(socket.GetAddress()); err != nil || !f.wants(netip.AddrPortFrom(ip, uint16(socket.GetPortValue()))) {
				continue
			}
			if sends = most(sends, cluster.Standby); locality.Priority == 0 {
				sends = cluster.Yes
			}
		}
	}
	f.byVersion[resource.Version] = sends
	return sends, nil
}

// clusterReach joins every node's nodeReach.
type clusterReach struct {
	nodes      []nodeReach
	proxies    []cluster.Proxy
	pollers    []cluster.Poller
	foreign    []string
	left       []cluster.Departure
	unanswered []cluster.Unanswered
}

func (a *API) reach(ctx context.Context, t target) (reach clusterReach, err error) {
	if reach.nodes, reach.unanswered, err = a.askReach(ctx, t.query()); err != nil {
		return reach, err
	}
	for _, node := range reach.nodes {
		reach.proxies = append(reach.proxies, node.Proxies...)
		reach.pollers = append(reach.pollers, node.Pollers...)
	}
	reach.proxies = cluster.WithoutReturned(reach.proxies)
	slices.SortStableFunc(reach.pollers, func(a, b cluster.Poller) int { return cmp.Compare(a.Ago, b.Ago) })
	reach.pollers = first(reach.pollers, maxPollers)
	reach.left = a.cluster.Departures()
	for _, member := range a.cluster.Status().Members {
		if member.Foreign {
			reach.foreign = append(reach.foreign, member.Name)
		}
	}
	return reach, nil
}

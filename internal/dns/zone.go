package dns

import (
	"context"
	"net/netip"
	"strings"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

const origin = "rollcall.internal."

// zone finds what a name stands for. Below the origin there are:
//
//	orders             the service's addresses, and its SRV records
//	_http._tcp.orders  its SRV records, under any protocol's label; _grpc has the gRPC ports
//	10-0-0-1.orders    one address, as the target of an SRV record
type zone struct {
	catalog Catalog
	// prepared has a *prepared for each service that was asked for lately.
	prepared sync.Map

	mu sync.Mutex
	// parents are the names above those of services with dots, as of parentsAt.
	parents   map[string]bool
	parentsAt time.Time
}

// node is what one name has. Its lists are shared.
type node struct {
	v4, v6  []netip.Addr
	targets []target
	apex    bool
}

// find takes a name in the zone, in any letter case.
func (z *zone) find(name string) (found node, exists bool) {
	name, below := strings.CutSuffix(strings.ToLower(name), "."+origin)
	if !below {
		return node{apex: true}, true
	}
	// These come before a service of the same name, which could otherwise take another's callers.
	first, rest, _ := strings.Cut(name, ".")
	if service, ok := strings.CutPrefix(rest, "_tcp."); ok && strings.HasPrefix(first, "_") {
		// gRPC clients ask for _grpclb unprompted, and would take the instances for load balancers.
		if r := z.records(service); r != nil && first != "_grpclb" {
			if first == "_grpc" {
				return node{targets: r.grpcTargets}, true
			}
			return node{targets: r.targets}, true
		}
	}
	parent := z.records(rest)
	if parent != nil {
		if ip, ok := parent.hosts[first]; ok {
			found.add(ip)
			return found, true
		}
	}
	if r := z.records(name); r != nil {
		return r.node, true
	}
	// A name with others below it exists. Resolvers take its denial for a denial of them all (RFC 8020).
	return node{}, parent != nil && first == "_tcp" || z.isParent(name)
}

func (n *node) add(ip netip.Addr) {
	if ip.Is4() {
		n.v4 = append(n.v4, ip)
	} else {
		n.v6 = append(n.v6, ip)
	}
}

// reusePerEndpoint is how long records are used without a look for changes: 0.2 s for 20,000 endpoints. It is many
// times what making them takes, so that a large service that keeps changing costs little processor time.
const reusePerEndpoint = 10 * time.Microsecond

// prepared holds the records that one list of endpoints makes.
type prepared struct {
	first      *snapshot.Endpoint
	reuseUntil time.Time
	records    func() *records
}

// records returns nil if there is no such service. It reads a service's endpoints only after a change.
func (z *zone) records(service string) *records {
	entry, _ := z.prepared.Load(service)
	known, _ := entry.(*prepared)
	if known != nil && time.Now().Before(known.reuseUntil) {
		return known.records()
	}
	endpoints, found := z.catalog.Endpoints(service)
	switch {
	case !found:
		return nil
	case len(endpoints) == 0:
		return &records{}
	case known == nil || known.first != &endpoints[0]:
		known = &prepared{
			first: &endpoints[0], reuseUntil: time.Now().Add(time.Duration(len(endpoints)) * reusePerEndpoint),
			records: sync.OnceValue(func() *records { return newRecords(service, endpoints) }),
		}
		z.prepared.Store(service, known)
	}
	return known.records()
}

// forgetUnused frees the records of services that have gone or are no longer asked for, until ctx is done.
func (z *zone) forgetUnused(ctx context.Context) {
	for wait.For(ctx, time.Minute) {
		z.prepared.Clear()
	}
}

// isParent lists the services once a second at most, however many unknown names are asked for.
func (z *zone) isParent(name string) bool {
	z.mu.Lock()
	defer z.mu.Unlock()
	if time.Since(z.parentsAt) >= time.Second {
		z.parents = map[string]bool{}
		for _, service := range z.catalog.Services() {
			for _, parent, ok := strings.Cut(service, "."); ok; _, parent, ok = strings.Cut(parent, ".") {
				z.parents[parent] = true
			}
		}
		z.parentsAt = time.Now()
	}
	return z.parents[name]
}

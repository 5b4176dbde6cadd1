package catalog

import (
	"maps"
	"slices"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// maxPlaceholders bounds the memory that made-up hosts take in one Envoy.
const maxPlaceholders = 256

// reader finds or builds a view's resources. Its user holds the catalog's lock.
type reader struct{ *view }

func (r reader) Get(ref snapshot.Ref) *snapshot.Resource {
	if own := r.ownResource(ref); own != nil {
		return own
	}
	switch {
	case ref.Type == snapshot.Endpoints:
		return r.assignment(ref.Name)
	case r.class.Role == snapshot.Proxyless:
		return r.proxyless(ref)
	case ref.Type == snapshot.Listeners:
		return r.group.listener(ref.Name)
	case ref.Type == snapshot.Routes:
		return r.routes(ref.Name)
	case ref.Type == snapshot.Secrets:
		return r.group.Secret(ref.Name)
	}
	if s, name := r.catalog.owner(ref.Name); s != nil && s.Has(name) {
		return s.cluster(name, r.class)
	}
	if own := r.group.ownCluster(ref.Name); own != nil {
		return own
	}
	return r.placeholder(ref.Name)
}

// placeholder returns nil unless an on-demand proxy's application could have called the unknown cluster.
func (r reader) placeholder(cluster string) *snapshot.Resource {
	if name, ok := snapshot.ParseClusterName(cluster); !ok || name.Subset != "" || !r.class.FetchesOnDemand() {
		return nil
	}
	if !slices.Contains(r.placeholders, cluster) {
		if len(r.placeholders) == maxPlaceholders {
			return nil
		}
		r.placeholders = append(r.placeholders, cluster)
	}
	return snapshot.Placeholder(cluster)
}

// owner returns the service that a cluster's name belongs to, or nil. It may have no such subset.
func (c *Catalog) owner(cluster string) (*service, snapshot.ClusterName) {
	if s := c.services[cluster]; s != nil {
		return s, snapshot.ClusterName{Service: cluster}
	}
	name, ok := snapshot.ParseClusterName(cluster)
	if s := c.services[name.Service]; ok && s != nil {
		return s, name
	}
	return nil, name
}

func (r reader) assignment(cluster string) *snapshot.Resource {
	s, name := r.catalog.owner(cluster)
	if s == nil {
		return snapshot.EmptyAssignment(cluster)
	}
	to := snapshot.Audience{Proxyless: r.class.Role == snapshot.Proxyless, Zone: r.class.Zone, InstanceIDs: r.catalog.config.logsRequests}
	to.ChecksSuspects, to.MutualTLS = r.class.ChecksSuspects, s.UsesMutualTLS(r.class)
	return s.assignment(name, to, surroundings{r.catalog})
}

func (r reader) routes(name string) *snapshot.Resource {
	g := r.group
	g.mu.Lock()
	defer g.mu.Unlock()
	table := cached(g.routes, name, func() *snapshot.Resource {
		return g.Routes(name, func(service string) snapshot.Service { return r.catalog.services[service].Service }, maps.Keys(r.catalog.services))
	})
	if table == nil {
		return g.ClosedRoutes(name) // not cached, since proxies choose these names
	}
	return table
}

// proxyless answers for any valid name, registered or not: gRPC waits 15 s on a missing resource, and then treats
// it as an error in its configuration.
func (r reader) proxyless(ref snapshot.Ref) *snapshot.Resource {
	name, ok := snapshot.ParseClusterName(ref.Name)
	if ref.Type == snapshot.Listeners {
		name = snapshot.ClusterName{}
		name.Service, ok = snapshot.TargetService(ref.Name)
	}
	if !ok {
		return nil
	}
	s := r.catalog.services[name.Service]
	if s == nil {
		s = newService(name.Service, r.catalog.config.policy.Defaults())
	}
	switch {
	case ref.Type == snapshot.Listeners:
		return s.ProxylessListener(ref.Name)
	case ref.Type == snapshot.Routes && ref.Name == s.Name:
		return s.resource(ref, r.class, s.ProxylessRoutes)
	case ref.Type == snapshot.Clusters && s.Has(name):
		return s.cluster(name, r.class)
	default:
		return nil
	}
}

func (r reader) InWildcard(ref snapshot.Ref) bool {
	if ref.Type.IsRoot() && r.ownResource(ref) != nil {
		return true
	}
	if ref.Type == snapshot.Clusters {
		s, name := r.catalog.owner(ref.Name)
		return (s != nil && s.Has(name) && r.holds(name, s.Traits)) || r.group.ownCluster(ref.Name) != nil
	}
	return ref.Type == snapshot.Listeners && r.group.listener(ref.Name) != nil
}

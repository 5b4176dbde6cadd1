package catalog

import (
	"cmp"
	"slices"
	"sync"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// group holds what the proxies of one class share, apart from each service's own resources.
type group struct {
	*snapshot.Proxy
	class     snapshot.Class
	members   int
	listeners []*snapshot.Resource

	// mu lets readers of the catalog fill in what follows.
	mu       sync.Mutex
	clusters []*snapshot.Resource
	routes   map[string]*snapshot.Resource
}

func (c *Catalog) join(class snapshot.Class) *group {
	class = class.Under(c.config.policy)
	g := c.groups[class]
	if g == nil {
		proxy := snapshot.NewProxy(class, c.config.policy, c.config.viewPorts)
		g = &group{Proxy: proxy, class: class, listeners: proxy.Listeners(), routes: map[string]*snapshot.Resource{}}
		c.groups[class] = g
	}
	g.members++
	return g
}

type view struct {
	catalog *Catalog
	class   snapshot.Class
	changed func(snapshot.Ref, time.Time)
	// group is guarded by the catalog's lock, and watched by that of its watches.
	group   *group
	watched map[snapshot.Ref]struct{}
}

// Settle brings every view up to date with the registry, waiting briefly for new host names to resolve.
func (c *Catalog) Settle() {
	c.catchUp()
	if c.resolver.settle() {
		c.catchUp()
	}
}

// Open implements snapshot.Source. The view shows everything that was registered before the call.
func (c *Catalog) Open(node *corev3.Node, changed func(snapshot.Ref, time.Time)) (snapshot.View, error) {
	class, err := snapshot.ClassOf(node)
	if err != nil {
		return nil, err
	}
	c.Settle()
	c.mu.Lock()
	defer c.mu.Unlock()
	v := &view{catalog: c, class: class, changed: changed, group: c.join(class), watched: map[snapshot.Ref]struct{}{}}
	c.views[v] = struct{}{}
	return v, nil
}

func (v *view) Profile() snapshot.Profile { return v.class.Profile }
func (v *view) Watch(ref snapshot.Ref)    { v.catalog.watches.add(v, ref) }
func (v *view) Unwatch(ref snapshot.Ref)  { v.catalog.watches.remove(v, ref) }

func (v *view) Close() {
	c := v.catalog
	c.watches.removeAll(v)
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, open := c.views[v]; open {
		delete(c.views, v)
		if v.group.members--; v.group.members == 0 {
			delete(c.groups, v.group.class)
		}
	}
}

func (v *view) Get(ref snapshot.Ref) *snapshot.Resource {
	v.catalog.mu.RLock()
	defer v.catalog.mu.RUnlock()
	switch {
	case ref.Type == snapshot.Endpoints:
		return v.assignment(ref.Name)
	case v.class.Role == snapshot.Proxyless:
		return v.proxyless(ref)
	case ref.Type == snapshot.Listeners:
		return v.group.listener(ref.Name)
	case ref.Type == snapshot.Routes:
		return v.routes(ref.Name)
	}
	if s, name := v.catalog.owner(ref.Name); s != nil && s.Has(name) {
		return s.cluster(name, v.class)
	}
	return nil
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

func (v *view) assignment(cluster string) *snapshot.Resource {
	s, name := v.catalog.owner(cluster)
	if s == nil {
		return snapshot.EmptyAssignment(cluster)
	}
	to := snapshot.Audience{Proxyless: v.class.Role == snapshot.Proxyless, Zone: v.class.Zone, InstanceIDs: v.catalog.config.logsRequests}
	return s.assignment(name, to, surroundings{v.catalog})
}

func (v *view) routes(name string) *snapshot.Resource {
	g := v.group
	g.mu.Lock()
	defer g.mu.Unlock()
	return cached(g.routes, name, func() *snapshot.Resource {
		return g.Routes(name, func(service string) snapshot.Service { return v.catalog.services[service].Service })
	})
}

// proxyless answers for any valid name, registered or not: gRPC waits 15 s on a missing resource, and then treats
// it as an error in its configuration.
func (v *view) proxyless(ref snapshot.Ref) *snapshot.Resource {
	name, ok := snapshot.ParseClusterName(ref.Name)
	if ref.Type == snapshot.Listeners {
		name = snapshot.ClusterName{}
		name.Service, ok = snapshot.TargetService(ref.Name)
	}
	if !ok {
		return nil
	}
	s := v.catalog.services[name.Service]
	if s == nil {
		s = newService(name.Service, v.catalog.config.policy.Defaults())
	}
	switch {
	case ref.Type == snapshot.Listeners:
		return s.ProxylessListener(ref.Name)
	case ref.Type == snapshot.Routes && ref.Name == s.Name:
		return s.resource(ref, v.class, s.ProxylessRoutes)
	case ref.Type == snapshot.Clusters && s.Has(name):
		return s.cluster(name, v.class)
	default:
		return nil
	}
}

func (v *view) All(t snapshot.Type) []*snapshot.Resource {
	v.catalog.mu.RLock()
	defer v.catalog.mu.RUnlock()
	switch t {
	case snapshot.Listeners:
		return v.group.listeners
	case snapshot.Clusters:
		return v.group.allClusters(v.catalog.services)
	default:
		return nil
	}
}

func (v *view) InWildcard(ref snapshot.Ref) bool {
	v.catalog.mu.RLock()
	defer v.catalog.mu.RUnlock()
	if ref.Type == snapshot.Clusters {
		s, name := v.catalog.owner(ref.Name)
		return s != nil && s.Has(name) && v.group.Holds(name, s.Traits)
	}
	return ref.Type == snapshot.Listeners && v.group.listener(ref.Name) != nil
}

func (g *group) listener(name string) *snapshot.Resource {
	i, found := slices.BinarySearchFunc(g.listeners, name, func(r *snapshot.Resource, name string) int { return cmp.Compare(r.Name, name) })
	if !found {
		return nil
	}
	return g.listeners[i]
}

func (g *group) allClusters(services map[string]*service) []*snapshot.Resource {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.clusters == nil {
		g.clusters = []*snapshot.Resource{}
		for _, s := range services {
			for name := range s.ClusterNames {
				if g.Holds(name, s.Traits) {
					g.clusters = append(g.clusters, s.cluster(name, g.class))
				}
			}
		}
		slices.SortFunc(g.clusters, func(a, b *snapshot.Resource) int { return cmp.Compare(a.Name, b.Name) })
	}
	return g.clusters
}

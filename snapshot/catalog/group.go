package catalog

import (
	"cmp"
	"slices"
	"sync"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// group holds what the proxies of one class share, apart from each service's own resources.
type group struct {
	*snapshot.Proxy
	class     snapshot.Class
	members   int
	listeners []*snapshot.Resource
	// ownClusters belong to no service.
	ownClusters []*snapshot.Resource

	// mu lets readers of the catalog fill in what follows.
	mu       sync.Mutex
	clusters []*snapshot.Resource
	routes   map[string]*snapshot.Resource
}

func (c *Catalog) join(class snapshot.Class) *group {
	class = class.Under(c.config.policy)
	g := c.groups[class]
	if g == nil {
		proxy := snapshot.NewProxy(class, c.config.policy, c.config.viewPorts, c.config.tables)
		g = &group{Proxy: proxy, class: class, listeners: proxy.Listeners(), routes: map[string]*snapshot.Resource{}}
		g.ownClusters = class.OwnClusters()
		c.groups[class] = g
	}
	g.members++
	return g
}

func (c *Catalog) leave(g *group) {
	if g.members--; g.members == 0 {
		delete(c.groups, g.class)
	}
}

func (g *group) listener(name string) *snapshot.Resource {
	i, found := slices.BinarySearchFunc(g.listeners, name, func(r *snapshot.Resource, name string) int { return cmp.Compare(r.Name, name) })
	if !found {
		return nil
	}
	return g.listeners[i]
}

func (g *group) ownCluster(name string) *snapshot.Resource {
	for _, cluster := range g.ownClusters {
		if cluster.Name == name {
			return cluster
		}
	}
	return nil
}

func (g *group) allClusters(services map[string]*service) []*snapshot.Resource {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.clusters == nil {
		g.clusters = append([]*snapshot.Resource{}, g.ownClusters...)
		for _, s := range services {
			for name := range s.ClusterNames {
				if g.Holds(name, s.Traits) {
					g.clusters = append(g.clusters, s.cluster(name, g.class))
				}
			}
		}
		slices.SortFunc(g.clusters, (*snapshot.Resource).Compare)
	}
	return g.clusters
}

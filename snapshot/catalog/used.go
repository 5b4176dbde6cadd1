package catalog

import (
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// This file widens the wildcard of a sidecar that fetches on demand. Envoy asks for one cluster at a time, and would
// need Rollcall again for the first call to each subset. So a service that it uses joins its wildcard whole.

// usedServices has no subsets in its keys. A service that was used only through its gRPC cluster is kept apart: were
// its plain cluster to come too, and be ready first, gRPC calls would meanwhile go to the wrong port.
type usedServices map[snapshot.ClusterName]bool

func (u usedServices) hold(name snapshot.ClusterName, traits snapshot.Traits) bool {
	return u[snapshot.ClusterName{Service: name.Service, GRPC: name.GRPC}] || traits.GRPCPort && u[snapshot.ClusterName{Service: name.Service}]
}

// calledBefore is what a class starts with. It is nil unless the class fetches on demand.
func (c *Catalog) calledBefore(class snapshot.Class) usedServices {
	if !class.FetchesOnDemand() {
		return nil
	}
	used := usedServices{}
	for _, service := range c.opts.Called(class.Name) {
		used[snapshot.ClusterName{Service: service}] = true
	}
	return used
}

// holds reports whether one of a service's clusters is in the view's wildcard.
func (v *view) holds(name snapshot.ClusterName, traits snapshot.Traits) bool {
	return v.used.hold(name, traits) || v.group.Holds(name, traits)
}

// Use implements snapshot.Scope.
func (v *view) Use(ref snapshot.Ref) bool {
	v.catalog.mu.RLock()
	defer v.catalog.mu.RUnlock()
	s, cluster := v.catalog.owner(ref.Name)
	if s == nil || !s.Has(cluster) {
		return false
	}
	if ref.Type == snapshot.Clusters && v.use(cluster) {
		now := time.Now()
		for name := range s.ClusterNames {
			if v.used.hold(name, s.Traits) {
				v.catalog.watches.notifyView(v, snapshot.Ref{Type: snapshot.Clusters, Name: name.String()}, now)
			}
		}
	}
	return true
}

// use reports whether the wildcard may have grown.
func (v *view) use(cluster snapshot.ClusterName) bool {
	if cluster.Subset = ""; v.used == nil || v.used[cluster] {
		return false
	}
	v.used[cluster] = true
	return true
}

// withUsed adds the clusters of used services to those that the view shares with its group.
func (v *view) withUsed(shared []*snapshot.Resource) []*snapshot.Resource {
	if len(v.used) == 0 {
		return shared
	}
	all := slices.Clone(shared)
	for used := range v.used {
		if s := v.catalog.services[used.Service]; s != nil {
			for name := range s.ClusterNames {
				if v.used.hold(name, s.Traits) {
					all = append(all, s.cluster(name, v.class))
				}
			}
		}
	}
	slices.SortFunc(all, (*snapshot.Resource).Compare)
	return slices.CompactFunc(all, func(a, b *snapshot.Resource) bool { return a.Name == b.Name })
}

package catalog

import (
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// This file widens the wildcard of a sidecar that fetches on demand. Envoy asks for one cluster at a time, and would
// need Rollcall again for the first call to each subset. So a service that it uses joins its wildcard whole.

type usedServices map[string]bool

func (u usedServices) hold(name snapshot.ClusterName, traits snapshot.Traits) bool {
	return u[name.Service] && (!name.GRPC || traits.GRPCPort)
}

// calledBefore is what a class starts with. It is nil unless the class fetches on demand.
func (c *Catalog) calledBefore(class snapshot.Class) usedServices {
	if !class.FetchesOnDemand() {
		return nil
	}
	used := usedServices{}
	for _, service := range c.opts.Called(class.Name) {
		used[service] = true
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
	if ref.Type == snapshot.Clusters && v.use(s.Name) {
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
func (v *view) use(service string) bool {
	if v.used == nil || v.used[service] {
		return false
	}
	v.used[service] = true
	return true
}

// withUsed adds the clusters of used services to those that the view shares with its group.
func (v *view) withUsed(shared []*snapshot.Resource) []*snapshot.Resource {
	if len(v.used) == 0 {
		return shared
	}
	all := slices.Clone(shared)
	for service := range v.used {
		if s := v.catalog.services[service]; s != nil {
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

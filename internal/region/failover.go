package region

import (
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// Failover is a region as a workload.Source, for one watcher. A workload has only the services that fail over to the
// region, so no other service gains an endpoint there, or comes to exist. One that is left with none is still supplied,
// since it may have taken over another's address. Nothing is supplied while no service fails over to the region.
type Failover struct {
	region  *Region
	filter  atomic.Pointer[filter]
	changed func(workload.Change)
}

// filter applies one policy to a region's workloads.
type filter struct {
	policy *policy.Policy
	region string
	inUse  bool
}

// Failover returns a source that goes by the policy until SetPolicy.
func (r *Region) Failover(p *policy.Policy) *Failover {
	f := &Failover{region: r}
	f.filter.Store(r.filterFor(p))
	return f
}

func (r *Region) filterFor(p *policy.Policy) *filter {
	return &filter{policy: p, region: r.opts.Name, inUse: slices.Contains(p.FailoverRegions(), r.opts.Name)}
}

// Watch implements workload.Source.
func (f *Failover) Watch(changed func(workload.Change)) (stop func()) {
	f.changed = changed
	return f.region.registry.Watch(func(change workload.Change) {
		if filter := f.filter.Load(); filter.inUse || change.Workload == nil {
			changed(filter.apply(change))
		}
	})
}

// SetPolicy supplies again the workloads that it changes. It must come after Watch, and from one goroutine at a time.
func (f *Failover) SetPolicy(p *policy.Policy) {
	after := f.region.filterFor(p)
	before := f.filter.Swap(after)
	if !before.inUse && !after.inUse {
		return
	}
	// A watch begins with every workload, and lets no change in between them.
	f.region.registry.Watch(func(change workload.Change) {
		if w := change.Workload; w != nil && (before.inUse != after.inUse || !slices.Equal(before.services(w), after.services(w))) {
			f.changed(after.apply(change))
		}
	})()
}

// Challenge implements workload.Source.
func (f *Failover) Challenge(key, rival workload.Key) {
	if id, ours := strings.CutSuffix(key.ID, idSuffix(f.region.opts.Name)); ours {
		f.region.registry.Challenge(workload.Key{App: key.App, ID: id}, rival)
	}
}

// podLabel marks an instance that its region has from Kubernetes. It has no heartbeats with which to keep its address.
const podLabel = "k8s_namespace"

// idSuffix keeps an instance's id apart from those in other regions, where the same host names are often used.
func idSuffix(region string) string { return "@" + region }

func (f *filter) apply(change workload.Change) workload.Change {
	change.Key.ID += idSuffix(f.region)
	if change.Workload == nil || !f.inUse {
		return workload.Change{Key: change.Key, At: change.At}
	}
	remote := *change.Workload
	remote.Key, remote.Region, remote.Services = change.Key, f.region, f.services(change.Workload)
	remote.Imported = remote.Labels.Get(podLabel) != ""
	change.Workload = &remote
	return change
}

func (f *filter) services(w *workload.Workload) (names []string) {
	for _, name := range w.Services {
		if f.policy.Service(name).FailoverRank(f.region) > 0 {
			names = append(names, name)
		}
	}
	return names
}

package catalog

import (
	"iter"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// batch is a run of changes made under the catalog's write lock. Views hear once of each service that it touched.
type batch struct {
	*Catalog
	touched map[string]*touched
	// touchedApps may have something new to tell their inbound sidecars.
	touchedApps map[string]time.Time
}

type touched struct {
	at time.Time
	// before has no Policy if the service did not exist.
	before    snapshot.Service
	endpoints staleness
}

// staleness is how a service's endpoints may have changed. The greatest counts.
type staleness uint8

const (
	unchanged staleness = iota
	silenced
	changed
)

func (c *Catalog) newBatch() batch {
	return batch{Catalog: c, touched: map[string]*touched{}, touchedApps: map[string]time.Time{}}
}

// catchUp takes in all that the sources have published.
func (c *Catalog) catchUp() {
	// The read lock waits for changes that another caller has taken, and holds up no push.
	c.mu.RLock()
	behind := !c.inbox.isEmpty()
	c.mu.RUnlock()
	if !behind {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	b := c.newBatch()
	for _, run := range c.inbox.take() {
		for _, change := range run {
			if change.resolved != "" {
				b.touch(change.resolved, change.At).endpoints = changed
			} else {
				b.replace(change.Change)
			}
		}
	}
	b.publish()
}

// touch must come before any change to the service.
func (b batch) touch(name string, at time.Time) *touched {
	t := b.touched[name]
	if t == nil {
		t = &touched{at: at}
		if s := b.services[name]; s != nil {
			t.before = s.Service
		}
		b.touched[name] = t
	}
	return t
}

// ensure returns the service with the name, which the caller has touched.
func (b batch) ensure(name string) *service {
	s := b.services[name]
	if s == nil {
		s = newService(name, b.config.policy.Service(name))
		s.Plan, b.services[name] = b.plans[name], s
	}
	return s
}

func (b batch) replace(change workload.Change) {
	before, after := b.candidates[change.Key], (*snapshot.Candidate)(nil)
	if before == nil || change.Workload == nil || change.Workload.Since != before.Since {
		delete(b.doubts, change.Key) // it was about an earlier process
		delete(b.leftBy, change.Key)
	}
	if change.Workload != nil {
		after = snapshot.NewCandidate(change.Workload)
		after.Suspicion, after.Contested = b.doubts[change.Key].at(change.At), b.leftBy[change.Key].rival != nil
	} else if before != nil {
		b.keepDisplaced(before)
	}
	stale := stalenessOf(before, after)
	if before != nil {
		b.touchServices(before, stale, change.At)
		b.touchRivals(before, change.At)
		b.claims.remove(before)
		b.tallyInbound(before, -1, change.At)
		delete(b.candidates, change.Key)
		for name := range routable(before) {
			b.services[name].remove(before)
		}
	}
	if after != nil {
		b.claims.add(after)
		b.tallyInbound(after, +1, change.At)
		b.candidates[change.Key] = after
		b.touchServices(after, stale, change.At)
		for name := range routable(after) {
			s := b.ensure(name)
			s.add(after)
			b.wantHosts(name, s.Policy, after)
		}
		b.touchRivals(after, change.At)
		for rival, s := range b.rivalsOf(after) {
			b.challenge(rival, s)
		}
	}
}

// stalenessOf compares two states of an instance, either of which may be nil. A host name may stand for another
// instance's address, and there even the time of a registration can decide who gets it.
func stalenessOf(before, after *snapshot.Candidate) staleness {
	switch {
	case before == nil || after == nil || !before.RoutesLike(after) || !slices.Equal(before.Services, after.Services):
		return changed
	case before.Suspect != after.Suspect && before.Since == after.Since:
		return silenced
	case before.Suspect != after.Suspect || before.Hosts()[0].Name != "":
		return changed
	default:
		return unchanged
	}
}

// touchServices covers an instance's own services.
func (b batch) touchServices(c *snapshot.Candidate, stale staleness, at time.Time) {
	if c.Unfit != "" {
		stale = unchanged
	}
	for name := range routable(c) {
		t := b.touch(name, at)
		t.endpoints = max(t.endpoints, stale)
	}
}

// touchRivals covers the services whose endpoints c may displace or be displaced by.
func (b batch) touchRivals(c *snapshot.Candidate, at time.Time) {
	for _, s := range b.rivalsOf(c) {
		b.touch(s.Name, at).endpoints = changed
	}
}

func routable(c *snapshot.Candidate) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, name := range c.Services {
			if snapshot.IsServiceName(name) && !yield(name) {
				return
			}
		}
	}
}

// wantHosts starts to resolve the host names that a service with the policy would connect to.
func (c *Catalog) wantHosts(service string, p *policy.Service, candidates ...*snapshot.Candidate) {
	for _, candidate := range candidates {
		if name := candidate.Host(p).Name; name != "" {
			c.resolver.want(name, service)
		}
	}
}

// publish drops what the batch has made stale and tells the views that watch it.
func (b batch) publish() {
	b.publishApps()
	clustersChanged := false
	for name, t := range b.touched {
		var after snapshot.Service
		s := b.services[name]
		if s != nil {
			s.updateMembers()
			s.counted, s.fleet = nil, nil
			s.updateTraits(b.opts.TrustDomain)
			b.startSecuring(s, t.before)
			if b.keep(s, t.at) {
				after = s.Service
			}
		}
		switch {
		case after != t.before:
			clustersChanged = true
			b.reshaped(name, t.before, after, t.at)
		case s != nil && t.endpoints == silenced:
			s.forgetEndpoints()
			b.silences.add(name, t.at)
		case s != nil && t.endpoints == changed:
			s.forgetEndpoints()
			b.watches.notifyAssignments(name, t.at)
		}
	}
	if clustersChanged {
		for _, g := range b.groups {
			g.clusters = nil
		}
	}
}

// keep starts or ends a service's grace, and drops the service if too many are in theirs.
func (b batch) keep(s *service, at time.Time) bool {
	_, noted := b.emptied[s.Name]
	switch {
	case s.size() > 0:
		delete(b.emptied, s.Name)
	case noted:
	case len(b.emptied) < maxEmptied || b.config.referenced[s.Name]:
		b.emptied[s.Name] = at
	default:
		delete(b.services, s.Name)
		return false
	}
	return true
}

// reshaped announces a service that has come, gone, or changed in its policy or traits.
func (b batch) reshaped(name string, before, after snapshot.Service, at time.Time) {
	if s := b.services[name]; s != nil {
		s.forgetAll()
	}
	for _, state := range []snapshot.Service{before, after} {
		if state.Policy == nil {
			continue
		}
		// A proxy may have asked for a cluster before there was one.
		for cluster := range state.ClusterNames {
			b.watches.each(snapshot.Ref{Type: snapshot.Clusters, Name: cluster.String()}, func(w *watch) {
				w.view.use(name)
				w.by.Changed(w.topic.Name, at)
			})
		}
		for cluster := range state.ClusterNames {
			text := cluster.String()
			b.watches.each(snapshot.Ref{Type: snapshot.Clusters, Name: snapshot.Wildcard}, func(w *watch) {
				if w.view.holds(cluster, state.Traits) {
					w.by.Changed(text, at)
				}
			})
		}
	}
	b.watches.notifyAssignments(name, at)
	cameOrWent, grpcChanged := (before.Policy == nil) != (after.Policy == nil), before.GRPCPort != after.GRPCPort
	b.relist(at, func(g *group) bool { return cameOrWent && g.ListsService(name) || grpcChanged && g.ListsGRPCPorts() })
	if grpcChanged && b.config.referenced[name] {
		for _, g := range b.groups {
			clear(g.routes)
		}
		b.watches.notify(snapshot.Ref{Type: snapshot.Routes, Name: snapshot.Sidecar}, at)
	}
}

// relist announces the route tables that list a service although they have no routes for it.
func (b batch) relist(at time.Time, lists func(*group) bool) {
	stale := false
	for _, g := range b.groups {
		if lists(g) && g.routes[snapshot.Sidecar] != nil {
			delete(g.routes, snapshot.Sidecar)
			stale = true
		}
	}
	if stale {
		b.watches.notify(snapshot.Ref{Type: snapshot.Routes, Name: snapshot.Sidecar}, at)
	}
}

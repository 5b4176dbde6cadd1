package catalog

import (
	"reflect"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// config is what operators have asked for.
type config struct {
	policy    *policy.Policy
	viewPorts []snapshot.ViewPort
	tables    snapshot.GatewayTables
	// referenced services exist with or without instances, because routes lead to them.
	referenced   map[string]bool
	viewed       map[string]bool
	logsRequests bool
}

func newConfig(p *policy.Policy, viewPorts []snapshot.ViewPort) config {
	referenced, viewed := p.Referenced(), map[string]bool{}
	for _, port := range viewPorts {
		referenced[port.Service], viewed[port.Service] = true, true
	}
	return config{policy: p, viewPorts: viewPorts, referenced: referenced, viewed: viewed, logsRequests: p.LogsRequests()}
}

// SetPolicy replaces the policy. It first waits a little for any host names that the new one needs, so that the
// change leaves no service without endpoints.
func (c *Catalog) SetPolicy(p *policy.Policy) {
	c.reconfigMu.Lock()
	defer c.reconfigMu.Unlock()
	c.mu.RLock()
	for _, name := range p.Names() {
		c.wantHosts(name, p.Service(name), snapshot.StaticCandidates(name, p.Service(name).Endpoints)...)
	}
	for name, s := range c.services {
		if next := p.Service(name); next.Address != s.Policy.Address || s.static != nil {
			c.wantHosts(name, next, s.members...)
		}
	}
	c.mu.RUnlock()
	c.resolver.settle()
	c.configure(newConfig(p, c.config.viewPorts))
}

// SetViewPorts replaces the extra ports that sidecars open for Eureka views. A sidecar opens those of the views
// that its node names under snapshot.ViewsKey, or of all views if it names none.
func (c *Catalog) SetViewPorts(ports []snapshot.ViewPort) {
	c.reconfigMu.Lock()
	defer c.reconfigMu.Unlock()
	c.configure(newConfig(c.config.policy, slices.Clone(ports)))
}

func (c *Catalog) configure(next config) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now, previous := time.Now(), c.config
	next.tables = previous.tables.Under(next.policy)
	c.config = next
	b := c.newBatch()
	for name := range next.referenced {
		b.touch(name, now)
		s := b.ensure(name)
		c.wantHosts(name, s.Policy, s.static...)
	}
	for name, s := range c.services {
		if p := next.policy.Service(name); !reflect.DeepEqual(p, s.Policy) {
			b.touch(name, now)
			s.setPolicy(p)
			for _, member := range s.members {
				if member.Contested {
					c.challenge(member, s)
				}
			}
			c.wantHosts(name, p, s.candidates()...)
		}
		if s.HasViewPort != next.viewed[name] {
			b.touch(name, now)
			s.HasViewPort = next.viewed[name]
		}
		if next.logsRequests != previous.logsRequests {
			b.touch(name, now).endpoints = changed
		}
	}
	// Publishing under the old groups announces what their wildcards lose; regroup announces the rest.
	b.publish()
	c.regroup(now)
}

// regroup gives each view the group for the new config, and tells it how its wildcards, listeners and routes differ.
func (c *Catalog) regroup(at time.Time) {
	c.groups = map[snapshot.Class]*group{}
	former := make(map[*view]*group, len(c.views))
	for v := range c.views {
		former[v], v.group = v.group, c.join(v.class)
		c.refreshOwn(v, at)
	}
	c.watches.each(snapshot.Ref{Type: snapshot.Listeners, Name: snapshot.Wildcard}, func(w *watch) {
		for _, listener := range slices.Concat(former[w.view].listeners, w.view.group.listeners) {
			w.by.Changed(listener.Name, at)
		}
	})
	differences := map[[2]*group][]string{}
	c.watches.each(snapshot.Ref{Type: snapshot.Clusters, Name: snapshot.Wildcard}, func(w *watch) {
		move := [2]*group{former[w.view], w.view.group}
		if _, known := differences[move]; !known {
			differences[move] = c.clustersOfOnlyOne(move[0], move[1])
		}
		for _, name := range differences[move] {
			w.by.Changed(name, at)
		}
	})
	c.watches.notifyAllButAssignments(at)
}

func (c *Catalog) clustersOfOnlyOne(a, b *group) (names []string) {
	for _, s := range c.services {
		for name := range s.ClusterNames {
			if a.Holds(name, s.Traits) != b.Holds(name, s.Traits) {
				names = append(names, name.String())
			}
		}
	}
	return names
}

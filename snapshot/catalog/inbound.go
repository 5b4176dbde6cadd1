package catalog

import (
	"maps"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// app is what the instances of one app that have inbound sidecars tell those sidecars.
type app struct {
	instances int
	services  counter[string]
	// ports finds a sidecar's own instance. Its address is no part of the key, since most listen on every address.
	ports map[portPair]counter[snapshot.AppPorts]
	// served are the keys of services. They outlast the app's last instance, which may still be taking calls.
	served []string
}

type portPair struct{ inbound, own uint16 }

// counter holds no key whose count is zero.
type counter[K comparable] map[K]int

// add reports whether the key has come or gone.
func (c counter[K]) add(key K, sign int) bool {
	if c[key] += sign; c[key] == 0 {
		delete(c, key)
		return true
	}
	return c[key] == sign
}

// tallyInbound notes an instance's arrival or departure for the sidecars of its app.
func (b batch) tallyInbound(c *snapshot.Candidate, sign int, at time.Time) {
	if c.Region != "" {
		return
	}
	if b.ownInstances += sign; c.MeshPort == 0 {
		return
	}
	name, pair := c.AppName(), portPair{c.MeshPort, c.Port}
	a := b.apps[name]
	if a == nil {
		a = &app{services: counter[string]{}, ports: map[portPair]counter[snapshot.AppPorts]{}}
		b.apps[name] = a
	}
	if a.ports[pair] == nil {
		a.ports[pair] = counter[snapshot.AppPorts]{}
	}
	a.instances += sign
	changed := a.ports[pair].add(c.AppPorts(), sign)
	if len(a.ports[pair]) == 0 {
		delete(a.ports, pair)
	}
	for service := range routable(c) {
		changed = a.services.add(service, sign) || changed
	}
	if changed {
		b.touchedApps[name] = at
	}
}

func (b batch) publishApps() {
	for name, at := range b.touchedApps {
		if a := b.apps[name]; a.instances > 0 {
			a.served = slices.Sorted(maps.Keys(a.services))
		}
		for v := range b.inboundViews[name].all {
			b.refreshOwn(v, at)
		}
		b.forgetIdle(name)
	}
}

// forgetIdle drops an app that has neither instances nor connected sidecars.
func (c *Catalog) forgetIdle(name string) {
	if a := c.apps[name]; a != nil && a.instances == 0 && c.inboundViews[name].len() == 0 {
		delete(c.apps, name)
	}
}

// inboundOf describes a view's own resources as they should be now.
func (c *Catalog) inboundOf(v *view) snapshot.Inbound {
	// The ports stay while the instance is away, so that it finds them ready when it registers again.
	in := snapshot.Inbound{Local: v.local, AppPorts: v.inbound.AppPorts, Class: v.class, TrustDomain: c.opts.TrustDomain}
	if v.local.App == "" {
		return in
	}
	in.Policy = c.config.policy
	if a := c.apps[v.local.App]; a != nil {
		in.Services = a.served
		// Instances that differ only in these cannot be told apart. The choice must at least be the same everywhere.
		most := 0
		for ports, n := range a.ports[portPair{v.local.Listen.Port(), v.local.Forward.Port()}] {
			if n > most || n == most && ports.Compare(in.AppPorts) < 0 {
				in.AppPorts, most = ports, n
			}
		}
	}
	return in
}

// refreshOwn tells a view's watches if its own resources are stale. The caller holds the write lock.
func (c *Catalog) refreshOwn(v *view, at time.Time) {
	former := v.inbound
	if v.inbound = c.inboundOf(v); former.BuildsLike(v.inbound) {
		return
	}
	v.ownIsCurrent = false
	for _, resource := range v.own { // they keep their names
		c.watches.notifyView(v, resource.Ref, at)
	}
}

// ownResources are built by the view's own user, so that a change for thousands of sidecars holds up no push.
func (v *view) ownResources() []*snapshot.Resource {
	if !v.ownIsCurrent {
		v.own, v.ownIsCurrent = v.inbound.Resources(), true
	}
	return v.own
}

// ownResource returns one that belongs to this proxy alone, or nil.
func (v *view) ownResource(ref snapshot.Ref) *snapshot.Resource {
	for _, resource := range v.ownResources() {
		if resource.Ref == ref {
			return resource
		}
	}
	return nil
}

// withOwn adds the view's own resources of a type to those that it shares.
func (v *view) withOwn(t snapshot.Type, shared []*snapshot.Resource) []*snapshot.Resource {
	for _, resource := range v.ownResources() {
		if resource.Type == t {
			at, _ := slices.BinarySearchFunc(shared, resource, (*snapshot.Resource).Compare)
			shared = slices.Insert(slices.Clip(shared), at, resource)
		}
	}
	return shared
}

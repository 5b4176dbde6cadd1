package catalog

import (
	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

type view struct {
	catalog *Catalog
	class   snapshot.Class
	// group is guarded by the catalog's lock.
	group *group
	// own are the resources that belong to this proxy alone, built from inbound. They are guarded like group.
	local        snapshot.Local
	inbound      snapshot.Inbound
	own          []*snapshot.Resource
	ownIsCurrent bool
	// used is nil unless the proxy fetches on demand. It is guarded like group.
	used usedServices
	// ownWatches are those that can concern own or used. They are guarded by the lock of the catalog's watches.
	ownWatches []*watch
	// placeholders are the unknown names for which an on-demand proxy has been given a cluster.
	placeholders []string
}

// Settle brings every view up to date with the sources, waiting briefly for new host names to resolve.
func (c *Catalog) Settle() {
	c.catchUp()
	if c.resolver.settle() {
		c.catchUp()
	}
}

// Open implements snapshot.Source. The view shows everything that was registered before the call.
func (c *Catalog) Open(node *corev3.Node) (snapshot.Scope, error) {
	class, err := snapshot.ClassOf(node)
	if err != nil {
		return nil, err
	}
	local, err := snapshot.LocalOf(node.GetMetadata().GetFields(), class)
	if err != nil {
		return nil, err
	}
	c.Settle()
	v := &view{catalog: c, class: class, local: local, used: c.calledBefore(class)}
	c.changeViews(func() {
		v.group = c.join(class)
		c.views[v] = struct{}{}
		v.inbound = c.inboundOf(v)
		if local.App != "" {
			c.inboundViews.add(local.App, v)
		}
	})
	return v, nil
}

func (v *view) Close() {
	v.catalog.changeViews(func() {
		v.catalog.leave(v.group)
		delete(v.catalog.views, v)
		v.catalog.inboundViews.remove(v.local.App, v)
	})
}

// changeViews does without the write lock, so that proxies that come and go hold up no push.
func (c *Catalog) changeViews(change func()) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	c.viewsMu.Lock()
	defer c.viewsMu.Unlock()
	change()
}

func (v *view) Profile() snapshot.Profile {
	profile := v.class.Profile
	profile.InboundPort, profile.InboundAddresses = v.local.Listen.Port(), v.local.Addresses
	return profile
}

func (v *view) AtOnce(read func(snapshot.Reader)) {
	v.catalog.mu.RLock()
	defer v.catalog.mu.RUnlock()
	read(reader{v})
}

func (v *view) Get(ref snapshot.Ref) *snapshot.Resource {
	v.catalog.mu.RLock()
	defer v.catalog.mu.RUnlock()
	return reader{v}.Get(ref)
}

func (v *view) InWildcard(ref snapshot.Ref) bool {
	v.catalog.mu.RLock()
	defer v.catalog.mu.RUnlock()
	return reader{v}.InWildcard(ref)
}

func (v *view) All(t snapshot.Type) []*snapshot.Resource {
	v.catalog.mu.RLock()
	defer v.catalog.mu.RUnlock()
	switch t {
	case snapshot.Listeners:
		return v.withOwn(t, v.group.listeners)
	case snapshot.Clusters:
		return v.withOwn(t, v.withUsed(v.group.allClusters(v.catalog.services)))
	default:
		return nil
	}
}

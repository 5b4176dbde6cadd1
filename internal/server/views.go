package server

import (
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/migration/views"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

// serveViews serves /views/NAME/eureka/. It must come after serveTraffic.
func (n *node) serveViews(served eureka.Options) {
	options := views.Options{
		Config: n.loader.Current().Views, Cluster: n.api.Cluster(), Dir: n.backend.dir, Log: n.log,
		Registry: n.registry, Gate: n.gate, Mesh: n.catalog, Proxies: n.xds, Eureka: served,
		Clustered: !n.backend.standalone && n.backend.forward == nil,
	}
	if slot, err := n.slot("views"); err == nil && n.backend.dir == "" {
		options.Shared = n.keep(slot)
	}
	manager := views.New(options)
	n.routes = append(n.routes, rawRoute{manager.Owns, n.guard.Authenticate(manager)})
	n.reloaders = append(n.reloaders, func(next *config.Config) { manager.Update(next.Views) })
	n.spawn(manager.Run)
	n.api.ServeViews(manager)
	n.judgeMoves(manager)
}

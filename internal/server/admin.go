package server

import (
	"net/http"
	"net/http/pprof"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/admin/dashboard"
	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/metrics"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

// operations is what operators see of the node.
type operations struct {
	metrics *metrics.Metrics
	pollers admin.Pollers
	api     *admin.API
}

// observe must come before the Eureka handler and the xDS server are built, and after guardAccess.
func (n *node) observe() {
	o := &n.operations
	o.metrics = metrics.New()
	n.xdsOptions.OnAcknowledged = o.metrics.Acknowledged
	authorize := n.eurekaOptions.Authorize
	n.eurekaOptions.Authorize = func(r *http.Request, need eureka.Need) (string, error) {
		actor, err := authorize(r, need)
		if err != nil {
			o.metrics.Refusals.Inc()
		} else if need.List {
			o.pollers.Note(auth.CallerOf(r.Context()))
			o.metrics.Fetches.Inc()
		}
		return actor, err
	}
}

// serveAdmin serves the admin API, the dashboard, the metrics and the profiles.
func (n *node) serveAdmin() error {
	o, options := &n.operations, n.adminOptions
	options.Name, options.Version, options.Guard, options.Config = n.name, n.version, n.guard, n.loader.Current
	options.Gate, options.Registry, options.Catalog, options.XDS, options.Store = &n.gate, n.registry, n.catalog, n.xds, n.store
	o.api = admin.New(options, &o.pollers)
	admin.Handle(o.api, http.MethodGet, "history", auth.Read, o.metrics.History)
	n.mux.Handle(admin.Prefix, o.api)
	n.servers = append(n.servers, infallible(o.api.Run))
	n.spawn(o.metrics.Run)
	n.closers = append(n.closers, o.metrics.Follow(n.registry), n.registry.Follow(nil, func(event registry.Event) {
		if n.newsworthy(event) || !event.ChangesRecord() {
			o.api.Note(event)
		}
	}))

	for _, pattern := range dashboard.Patterns {
		n.handle(pattern, auth.Read, dashboard.Handler())
	}
	n.handle("GET /metrics", auth.Read, o.metrics.Handler())
	if n.settings.Pprof {
		n.serveProfiles()
	}
	return o.metrics.Registry.Register(metrics.Sources{Status: o.api.Status, XDS: n.xds, Store: n.store})
}

// serveProfiles leaves out cmdline, since a peer's URL there may hold a password.
func (n *node) serveProfiles() {
	for path, handler := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "trace": pprof.Trace} {
		n.handle("GET /debug/pprof/"+path, auth.Operate, handler)
	}
}

package server

import (
	"net/http"
	"net/http/pprof"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/admin/dashboard"
	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/metrics"
	"github.com/rollcall-mesh/rollcall/registry"
)

// serveAdmin serves the admin API, the dashboard, the metrics and the profiles.
func (n *node) serveAdmin() error {
	storeHealth := func() *registry.StoreHealth { return n.backend.Status().Store }
	n.api = admin.New(admin.Options{
		Name: n.name, Version: n.version, Guard: n.guard, Config: n.loader.Current,
		Gate: n.gate, Registry: n.registry, Catalog: n.catalog, XDS: n.xds,
		Backend: n.backend.Status, Transport: n.others, Key: n.backend.key, Writer: n.backend.writer,
	})
	admin.Handle(n.api, http.MethodGet, "history", auth.Read, n.metrics.History)
	n.mux.Handle(jsonapi.Prefix, n.freezes.guard(n.api))
	n.servers = append(n.servers, infallible(n.api.Run))
	inForce := n.loader.Current()
	n.reloaders = append(n.reloaders, func(next *config.Config) {
		n.api.NoteConfig(inForce, next)
		inForce = next
	})
	n.spawn(n.metrics.Run)
	n.metrics.Follow(n.registry)
	n.registry.Follow(nil, func(event registry.Event) {
		if n.newsworthy(event) || !event.ChangesRecord() {
			n.api.Note(event)
		}
	})

	for _, pattern := range dashboard.Patterns {
		n.handle(pattern, auth.Read, dashboard.Handler())
	}
	n.handle("GET /metrics", auth.Read, n.metrics.Handler())
	if n.settings.Pprof {
		n.serveProfiles()
	}
	return n.metrics.Registry.Register(metrics.Sources{Status: n.api.Status, XDS: n.xds, Store: storeHealth})
}

// serveProfiles leaves out cmdline, since a peer's URL there may hold a password.
func (n *node) serveProfiles() {
	for path, handler := range map[string]http.HandlerFunc{"": pprof.Index, "profile": pprof.Profile, "trace": pprof.Trace} {
		n.handle("GET /debug/pprof/"+path, auth.Operate, handler)
	}
}

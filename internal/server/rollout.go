package server

import (
	"context"
	"net/http"
	"net/url"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/migration/views"
	"github.com/rollcall-mesh/rollcall/internal/rollout"
)

// judgeRollouts must come after serveTraffic.
func (n *node) judgeRollouts() {
	controller := rollout.New(rollout.Options{
		Policy: n.loader.Current().Policy, Catalog: n.catalog, Decisions: n.registry.Decisions(),
		Totals: n.traffic.Totals, Ready: n.gate.Err, Now: n.registry.Now, Log: n.log,
	})
	controller.Serve(n.api)
	n.reloaders = append(n.reloaders, func(next *config.Config) { controller.SetPolicy(next.Policy) })
	settle := n.gate.BeforeOpen
	n.gate.BeforeOpen = func() {
		controller.BeforeServing()
		settle()
	}
	n.spawn(controller.Run)
}

// judgeMoves must come after serveTraffic.
func (n *node) judgeMoves(manager *views.Manager) {
	judge := views.NewJudge(manager, n.traffic.Totals)
	n.spawn(judge.Run)
	admin.Handle(n.api, http.MethodPost, "migration/retry", auth.Operate, func(ctx context.Context, query url.Values) (views.Retried, error) {
		return manager.Retry(ctx, query.Get("view"), query.Get("service"))
	})
	n.api.AddWarnings(func() []admin.Warning {
		return []admin.Warning{
			{Kind: "sidecar gone", Tone: admin.Bad, Title: "Callers of a view have lost their sidecar", Lines: judge.Stranded()},
			{Kind: "move undone", Tone: admin.Caution, Title: "Sidecars failed a service's calls, so its callers go direct again", Lines: manager.Undone()},
		}
	})
}

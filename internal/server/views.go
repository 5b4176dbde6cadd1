package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/migration/views"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

// serveViews serves /views/NAME/eureka/. It must come after serveAdmin.
func (n *node) serveViews(served eureka.Options) {
	var manager *views.Manager
	ask := admin.Share(n.api, "views", func(context.Context, url.Values) (views.NodeState, error) { return manager.Local(), nil })
	manager = views.New(views.Options{
		Config: n.loader.Current().Views, Node: n.name, Dir: n.backend.dir, Log: n.log,
		Registry: n.registry, Gate: n.gate, Mesh: n.catalog, Proxies: n.xds, Eureka: served,
		Clustered: !n.backend.standalone && n.backend.forward == nil,
		Ask: func(ctx context.Context) (nodes []views.NodeState, silent []string) {
			nodes, unanswered, _ := ask(ctx, nil) // only this node's own answer could fail it
			for _, node := range unanswered {
				silent = append(silent, fmt.Sprintf("node %s did not answer: %s", node.Node, node.Reason))
			}
			return nodes, silent
		},
	})
	n.routes = append(n.routes, rawRoute{manager.Owns, n.guard.Authenticate(manager)})
	n.reloaders = append(n.reloaders, func(next *config.Config) { manager.Update(next.Views) })
	n.spawn(manager.Run)

	n.api.SetViews(func() []admin.View { return describeViews(manager.Summary()) })
	admin.Handle(n.api, http.MethodGet, "migration", auth.Read, func(ctx context.Context, query url.Values) (views.Report, error) {
		report, err := manager.Report(ctx, query.Get("view"), query["service"])
		if errors.Is(err, views.ErrNoView) {
			err = admin.NotFound("%v", err)
		}
		return report, err
	})
}

func describeViews(summary []views.ViewSummary) (described []admin.View) {
	for _, v := range summary {
		view := admin.View{Name: v.Name, Callers: v.Callers, Services: []admin.ViewService{}}
		for _, s := range v.Services {
			view.Services = append(view.Services, admin.ViewService{
				Name: s.Name, Port: s.Port, State: string(s.State), Problem: cmp.Or(s.Reason, s.Sidecars.Rejection),
				Sidecars: admin.Tally{InSync: s.Sidecars.Accepted, Behind: s.Sidecars.Pending, Rejecting: s.Sidecars.Rejecting},
			})
		}
		described = append(described, view)
	}
	return described
}

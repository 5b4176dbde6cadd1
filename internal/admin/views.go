package admin

import (
	"context"
	"net/url"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/migration/views"
)

// ServeViews adds the migration's route, and the views to the status. Call it before serving.
func (a *API) ServeViews(manager *views.Manager) {
	a.views = manager
	Handle(a, "GET", "migration", auth.Read, func(ctx context.Context, query url.Values) (views.Report, error) {
		return manager.Report(ctx, query.Get("view"), query["service"])
	})
}

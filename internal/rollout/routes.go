package rollout

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/rollcall-mesh/rollcall/internal/admin"
	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

// Serve adds the routes to the admin API, and the rollouts that need attention to its status.
func (c *Controller) Serve(api *admin.API) {
	admin.Handle(api, http.MethodGet, "rollouts", auth.Read, func(context.Context, url.Values) (List, error) { return c.List() })
	admin.Handle(api, http.MethodGet, "rollout", auth.Read, func(_ context.Context, query url.Values) (Status, error) {
		return c.Status(query.Get("service"))
	})
	for _, action := range actions {
		admin.Handle(api, http.MethodPost, "rollout/"+string(action), auth.Operate, func(ctx context.Context, query url.Values) (Status, error) {
			var version *string
			if query.Has("version") {
				version = new(snapshot.VersionText(query.Get("version")))
			}
			return c.Overrule(ctx, query.Get("service"), action, version, cmp.Or(auth.CallerOf(ctx).Actor(), "an operator"))
		})
	}
	api.AddWarnings(c.warnings)
}

// warnings tells of a rollback for as long as that version runs.
func (c *Controller) warnings() []admin.Warning {
	warning := admin.Warning{Kind: "rollout", Tone: admin.Caution, Title: "A rollout needs attention"}
	list, _ := c.List() // a node that is not ready says so itself
	for _, s := range list.Rollouts {
		stillRuns := slices.ContainsFunc(s.Versions, func(v Version) bool { return v.Version == s.Version })
		if s.Tone == admin.Bad {
			warning.Tone = admin.Bad
		} else if s.State != RolledBack || !stillRuns {
			continue
		}
		warning.Lines = append(warning.Lines, fmt.Sprintf("%s %s: %s. %s", s.Service, s.Subject(), s.Verdict, s.Reason))
		warning.Services = append(warning.Services, s.Service)
	}
	return []admin.Warning{warning}
}

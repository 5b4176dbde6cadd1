package admin

import (
	"cmp"
	"context"
	"net/url"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/migration/views"
)

// View is a migration view on this node.
type View struct {
	Name string `json:"name"`
	// Callers counts the addresses that have fetched it lately.
	Callers  int           `json:"callers"`
	Services []ViewService `json:"services"`
}

// ViewService is one service's progress in a view.
type ViewService struct {
	Name string `json:"name"`
	Port uint16 `json:"port,omitempty"`
	// State is a word or two, shown as it is.
	State string `json:"state"`
	// Problem says why the service is not moved, or what puts the move at risk.
	Problem string `json:"problem,omitempty"`
	// Sidecars counts those that have the listener, are yet to accept it, or reject it.
	Sidecars cluster.Tally `json:"sidecars"`
}

// ServeViews adds the migration's route, and the views to the status. Call it before serving.
func (a *API) ServeViews(manager *views.Manager) {
	a.views = manager
	Handle(a, "GET", "migration", auth.Read, func(ctx context.Context, query url.Values) (views.Report, error) {
		return manager.Report(ctx, query.Get("view"), query["service"])
	})
}

func (a *API) describeViews() []View {
	described := []View{}
	if a.views == nil {
		return described
	}
	for _, v := range a.views.Summary() {
		view := View{Name: v.Name, Callers: v.Callers, Services: []ViewService{}}
		for _, s := range v.Services {
			view.Services = append(view.Services, ViewService{
				Name: s.Name, Port: s.Port, State: string(s.State), Problem: cmp.Or(s.Reason, s.Sidecars.Rejection),
				Sidecars: cluster.Tally{InSync: s.Sidecars.Accepted, Behind: s.Sidecars.Pending, Rejecting: s.Sidecars.Rejecting},
			})
		}
		described = append(described, view)
	}
	return described
}

package admin

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/config/strict"
	"github.com/rollcall-mesh/rollcall/internal/migration/views"
	"github.com/rollcall-mesh/rollcall/registry"
)

// Status is one node at one moment.
type Status struct {
	Node      string    `json:"node"`
	Version   string    `json:"version"`
	StartedAt time.Time `json:"startedAt"`
	Now       time.Time `json:"now"`
	Caller    Caller    `json:"caller"`
	// NotReady says why reads and xDS are withheld.
	NotReady string `json:"notReady,omitempty"`

	Instances int `json:"instances"`
	Services  int `json:"services"`
	Endpoints int `json:"endpoints"`
	// Unserved counts the services that have instances and no endpoint.
	Unserved int `json:"unserved"`
	// Lapsed counts the overrides that have outlasted their leases.
	Lapsed       int           `json:"lapsed"`
	EmptySubsets []EmptySubset `json:"emptySubsets"`
	// Proxies are this node's. Each member has its own.
	Proxies cluster.Tally `json:"proxies"`

	Preservation   Preservation     `json:"selfPreservation"`
	StoreProblem   string           `json:"storeProblem,omitempty"`
	ConfigProblems []strict.Problem `json:"configProblems"`
	PolicyDigest   string           `json:"policyDigest"`
	Cluster        cluster.Status   `json:"cluster"`
	Views          []views.Summary  `json:"views"`
}

// Caller is who asked.
type Caller struct {
	Name       string `json:"name,omitempty"`
	MayOperate bool   `json:"mayOperate"`
}

// Preservation says what self-preservation holds, and why.
type Preservation struct {
	Enabled bool `json:"enabled"`
	On      bool `json:"on"`
	// Fallen of Total leases have lately fallen silent and not come back.
	Fallen int `json:"fallen"`
	Total  int `json:"total"`
	Held   int `json:"held"`
	// Holds has an entry for each reason in use.
	Holds []Holds `json:"holds"`
}

// Holds counts the leases that are held for one reason.
type Holds struct {
	Reason      registry.HoldReason `json:"reason"`
	Explanation string              `json:"explanation"`
	Leases      int                 `json:"leases"`
}

// Status describes the node, and no caller.
func (a *API) Status() Status {
	node := a.summary()
	status := Status{
		Node: node.Name, Version: node.Version, StartedAt: a.started, Now: time.Now(), NotReady: a.opts.Gate.Reason(),
		Instances: node.Instances, Proxies: node.Proxies, PolicyDigest: node.PolicyDigest,
		Preservation:   describePreservation(a.opts.Registry.Preservation()),
		ConfigProblems: append([]strict.Problem{}, a.opts.Config().Problems...),
		Cluster:        a.clusterStatus(node.PolicyDigest),
		Views:          []views.Summary{},
		EmptySubsets:   []EmptySubset{},
		Lapsed:         len(a.opts.Registry.LapsedOverrides()),
	}
	for _, count := range a.opts.Catalog.Census() {
		status.Services++
		status.EmptySubsets = append(status.EmptySubsets, emptySubsets(count, a.opts.Config().Policy)...)
		status.Endpoints += count.Endpoints
		if healthOf(count) == Unserved {
			status.Unserved++
		}
	}
	if a.views != nil {
		status.Views = a.views.Summary()
	}
	if store := a.opts.Backend().Store; store != nil && store.Err != nil {
		status.StoreProblem = store.Err.Error()
	}
	return status
}

func (a *API) getStatus(ctx context.Context, _ url.Values) (Status, error) {
	status, caller := a.Status(), auth.CallerOf(ctx)
	status.Caller = Caller{Name: caller.Actor(), MayOperate: caller.Has(auth.Operate)}
	return status, nil
}

func describePreservation(state registry.PreservationState) Preservation {
	p := Preservation{Enabled: state.Enabled, On: state.On, Fallen: state.Fallen, Total: state.Total, Held: len(state.Held), Holds: []Holds{}}
	for _, hold := range state.Held {
		i := slices.IndexFunc(p.Holds, func(h Holds) bool { return h.Reason == hold.Reason })
		if i < 0 {
			i, p.Holds = len(p.Holds), append(p.Holds, Holds{Reason: hold.Reason, Explanation: hold.Reason.Explain()})
		}
		p.Holds[i].Leases++
	}
	return p
}

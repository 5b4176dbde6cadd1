package admin

import (
	"cmp"
	"context"
	"net/url"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/config/strict"
	"github.com/rollcall-mesh/rollcall/internal/migration/views"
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

	// These sum up the rest, for people. Warnings has the gravest first.
	Verdicts Verdicts  `json:"verdicts"`
	Warnings []Warning `json:"warnings"`
	Facts    []Fact    `json:"facts"`

	Instances int `json:"instances"`
	Services  int `json:"services"`
	Endpoints int `json:"endpoints"`
	// Unserved counts the services that have instances and no endpoint, and Empty those that have neither.
	Unserved int `json:"unserved"`
	Empty    int `json:"empty"`
	// Lapsed counts the overrides that have outlasted their leases.
	Lapsed       int           `json:"lapsed"`
	EmptySubsets []EmptySubset `json:"emptySubsets"`
	// Proxies are this node's. Each member has its own.
	Proxies cluster.Tally `json:"proxies"`
	Fleet   Fleet         `json:"fleet"`

	Preservation   Preservation     `json:"selfPreservation"`
	StoreProblem   string           `json:"storeProblem,omitempty"`
	ConfigProblems []strict.Problem `json:"configProblems"`
	PolicyDigest   string           `json:"policyDigest"`
	Cluster        cluster.Status   `json:"cluster"`
	Views          []views.Summary  `json:"views"`
}

// Verdicts judge each part of the status.
type Verdicts struct {
	Services     Verdict `json:"services"`
	Proxies      Verdict `json:"proxies"`
	Preservation Verdict `json:"selfPreservation"`
	// Node is about this node, and Members about each other, by URL.
	Node    Verdict            `json:"node"`
	Members map[string]Verdict `json:"members"`
}

// Caller is who asked.
type Caller struct {
	Name        string `json:"name,omitempty"`
	MayOperate  bool   `json:"mayOperate"`
	MayRegister bool   `json:"mayRegister"`
}

// Status describes the node, and no caller.
func (a *API) Status() Status { return a.status(context.Background()) }

func (a *API) status(ctx context.Context) Status {
	node := a.summary()
	status := Status{
		Node: node.Name, Version: node.Version, StartedAt: a.started, Now: time.Now(), NotReady: node.NotReady,
		Instances: node.Instances, Proxies: node.Proxies, PolicyDigest: node.PolicyDigest,
		Preservation:   a.preservation(),
		ConfigProblems: append([]strict.Problem{}, a.opts.Config().Problems...),
		Cluster:        a.clusterStatus(node.PolicyDigest),
		Views:          []views.Summary{},
		EmptySubsets:   []EmptySubset{},
		Lapsed:         len(a.opts.Registry.LapsedOverrides()),
	}
	healths := map[Health]int{}
	for _, service := range a.judgeServices(ctx) {
		status.Services++
		status.EmptySubsets = append(status.EmptySubsets, emptySubsets(service.Count, a.opts.Config().Policy)...)
		status.Endpoints += service.Endpoints
		healths[service.Health]++
	}
	status.Unserved, status.Empty = healths[Unserved], healths[Empty]
	if a.views != nil {
		status.Views = a.views.Summary()
	}
	if store := a.opts.Backend().Store; store != nil && store.Err != nil {
		status.StoreProblem = store.Err.Error()
	}
	status.Verdicts = Verdicts{
		Services: servicesVerdict(healths, status.doubt()), Preservation: status.Preservation.verdict(),
		Node: judgeMember(cluster.Member{Summary: node, Problem: cmp.Or(status.StoreProblem, status.Cluster.Problem)}), Members: map[string]Verdict{},
	}
	status.Fleet, status.Verdicts.Proxies = judgeFleet(node, status.Cluster.Members, a.cluster.Departures())
	for _, member := range status.Cluster.Members {
		status.Verdicts.Members[member.URL] = judgeMember(member)
	}
	status.Warnings, status.Facts = a.warnings(status), a.facts(status)
	return status
}

// doubt says why this node's list of services may be wrong.
func (s Status) doubt() string {
	switch {
	case s.NotReady != "":
		return "not known yet"
	case s.Cluster.Problem != "":
		return "may be out of date"
	}
	return ""
}

func (a *API) getStatus(ctx context.Context, _ url.Values) (Status, error) {
	status, caller := a.status(ctx), auth.CallerOf(ctx)
	status.Caller = Caller{Name: caller.Actor(), MayOperate: caller.Has(auth.Operate), MayRegister: caller.Has(auth.Register)}
	return status, nil
}

package server

import (
	"net/http"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/wait"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

// serveRegistry builds the registry, fills it from the backend and serves Eureka's API.
// It returns what it is served with, which views share.
func (n *node) serveRegistry() eureka.Options {
	options := registryOptions(n.settings)
	options.Log, options.Preservation.Refuses = n.log, n.refuses
	n.backend.Configure(&options)
	options.Label = n.ports.Label
	n.registry = registry.New(options)
	n.ports.Follow(n.registry)
	// Leases stop with the servers: a heartbeat that can no longer arrive proves nothing.
	n.servers = append(n.servers, infallible(n.registry.Run))

	n.freezes.drop = !n.backend.standalone
	n.spawn(n.freezes.run)
	served := eureka.Options{
		Registry: n.registry, Gate: n.gate, Log: n.log, ServedUntil: n.backend.ServedUntil(),
		Authorize: authorize, OnDenied: n.metrics.Refusals.Inc, OnFetch: []func(*http.Request){n.noteFetch},
		CatchUp: n.backend.CatchUp, BeforeWrite: n.freezes.admit, Regions: n.listedRegions(),
		Forward: n.backend.forward, Replication: n.backend.replicate, Replicas: n.backend.replicas,
	}
	// The handler follows the registry before it is filled, and so lists the stored cancels in its deltas.
	handler := eureka.NewHandler(served)
	n.routes = append(n.routes, rawRoute{handler.Owns, n.guard.Authenticate(handler)})

	n.load = n.backend.Attach(n.registry, n.gate)
	n.tasks = append(n.tasks, n.backend.Run)
	n.spawn(n.gate.Run)
	n.timeWarmUp()
	return served
}

func (n *node) noteFetch(r *http.Request) {
	n.api.NoteFetch(auth.CallerOf(r.Context()))
	n.metrics.Fetches.Inc()
}

// timeWarmUp tells the gate of each new instance.
func (n *node) timeWarmUp() {
	n.registry.FollowRecords(func(restored []*registry.Entry) {
		for _, entry := range restored {
			n.gate.NoteInstance(registry.TimingOf(entry.Instance).Interval, false)
		}
	}, func(event registry.Event) {
		if event.Before == nil && event.After != nil {
			n.gate.NoteInstance(registry.TimingOf(event.After.Instance).Interval, !n.inFirstLoad(event))
		}
	})
}

// inFirstLoad reports whether an event only brings in what the backend had stored.
func (n *node) inFirstLoad(event registry.Event) bool {
	return n.load.Done != nil && !event.Origin.Source.Local() && !wait.Closed(n.load.Done)
}

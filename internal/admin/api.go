package admin

import (
	"context"
	"net/http"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/registry"
)

// Prefix comes before every route.
const Prefix = "/api/v1/"

// API serves the routes under Prefix.
type API struct {
	opts    Options
	pollers *Pollers
	views   func() []View
	mux     *http.ServeMux
	started time.Time
	stopped chan struct{}
	// unfollow stops feeding the index.
	unfollow func()
	index    index
	events   journal
	members  members
	digest   policyDigest

	askProxies Question[proxyReport]
	askReach   Question[nodeReach]
}

// New returns an API that learns of Eureka's callers from pollers. It follows the registry until Run returns.
func New(opts Options, pollers *Pollers) *API {
	if opts.Writer == nil {
		opts.Writer = opts.Registry
	}
	if opts.Cluster == nil {
		opts.Cluster = func() Cluster { return Cluster{Mode: Single} }
	}
	a := &API{opts: opts, pollers: pollers, mux: http.NewServeMux(), started: time.Now(), stopped: make(chan struct{})}
	a.index.apps = map[string]*indexedApp{}
	a.unfollow = opts.Registry.Follow(func(entries []*registry.Entry) {
		for _, entry := range entries {
			a.index.put(entry.Key, entry)
		}
	}, func(event registry.Event) { a.index.put(event.Record.Key, event.After) })
	Share(a, "node", a.describeNode)
	a.askProxies = Share(a, "proxies", a.localProxies)
	a.askReach = Share(a, "reach", a.localReach)

	Handle(a, "GET", "status", auth.Read, a.getStatus)
	Handle(a, "GET", "services", auth.Read, whenReady(a, a.listServices))
	Handle(a, "GET", "service", auth.Read, whenReady(a, a.explainService))
	Handle(a, "GET", "instances", auth.Read, whenReady(a, a.listInstances))
	Handle(a, "GET", "instance", auth.Read, whenReady(a, a.explainInstance))
	Handle(a, "GET", "find", auth.Read, whenReady(a, a.find))
	Handle(a, "GET", "proxies", auth.Read, a.listProxies)
	Handle(a, "GET", "events", auth.Read, a.listEvents)
	Handle(a, "GET", "progress", auth.Read, a.getProgress)
	Handle(a, "POST", "drain", auth.Operate, a.drain)
	Handle(a, "POST", "undrain", auth.Operate, a.undrain)
	Handle(a, "POST", "evict", auth.Operate, a.evict)
	Handle(a, "POST", "release", auth.Operate, a.release)
	return a
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.mux.ServeHTTP(w, r) }

// Run keeps what is known of other nodes current. When ctx is done it ends the requests that wait for events,
// so it should stop together with the HTTP server.
func (a *API) Run(ctx context.Context) {
	defer close(a.stopped)
	defer a.unfollow()
	ticker := time.NewTicker(surveyInterval)
	defer ticker.Stop()
	for {
		a.survey(ctx)
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

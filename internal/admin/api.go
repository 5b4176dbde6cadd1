package admin

import (
	"context"
	"net/http"
	"net/url"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/jsonapi"
	"github.com/rollcall-mesh/rollcall/internal/migration/views"
	"github.com/rollcall-mesh/rollcall/internal/traffic"
	"github.com/rollcall-mesh/rollcall/registry"
)

// API serves the routes under jsonapi.Prefix.
type API struct {
	opts    Options
	pollers *cluster.Callers
	cluster *cluster.Cluster
	views   *views.Manager
	traffic *traffic.Traffic
	mux     *http.ServeMux
	started time.Time
	stopped chan struct{}
	index   index
	events  journal
	digest  policyDigest
	// inherited says that some instance registered before this process started.
	inherited atomic.Bool
	// elsewhere holds the connections that proxies have lately made to other nodes.
	elsewhere atomic.Pointer[[]cluster.Proxy]

	warners   []func() []Warning
	informers []func() []Fact
	judges    []func(context.Context) HealthCheck

	askProxies cluster.Question[proxyReport]
	askReach   cluster.Question[nodeReach]
	askRelease cluster.Question[NodeRelease]
	askForget  cluster.Question[struct{}]
}

// New returns an API that follows the registry for as long as that lives.
func New(opts Options) *API {
	if opts.Writer == nil {
		opts.Writer = opts.Registry
	}
	a := &API{opts: opts, pollers: cluster.NewCallers(maxPollers), mux: http.NewServeMux(), started: time.Now(), stopped: make(chan struct{})}
	a.index.apps = map[string]*indexedApp{}
	opts.Registry.Follow(func(entries []*registry.Entry) {
		for _, entry := range entries {
			a.follow(entry.Key, entry)
		}
	}, func(event registry.Event) { a.follow(event.Key, event.After) })
	a.cluster = cluster.New(cluster.Options{
		Name: opts.Name, Guard: opts.Guard, Backend: opts.Backend, Transport: opts.Transport, Summary: a.summary, Key: opts.Key,
	})
	a.mux.Handle(cluster.Prefix, a.cluster)
	a.askProxies = cluster.Share(a.cluster, "proxies", a.localProxies)
	a.askReach = cluster.Share(a.cluster, "reach", a.localReach)
	a.askRelease = cluster.ShareChange(a.cluster, "release", a.localRelease)
	a.askForget = cluster.ShareChange(a.cluster, "forget-proxy", a.localForget)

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

// follow takes a nil entry for an instance that is gone.
func (a *API) follow(key registry.Key, entry *registry.Entry) {
	a.index.put(key, entry)
	if entry != nil && entry.RegisteredAt.Before(a.started) {
		a.inherited.Store(true)
	}
}

func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) { a.mux.ServeHTTP(w, r) }

// Run keeps what is known of other nodes current. When ctx is done it ends the requests that wait for events,
// so it should stop together with the HTTP server.
func (a *API) Run(ctx context.Context) {
	defer close(a.stopped)
	var running sync.WaitGroup
	running.Go(func() { a.followReturns(ctx) })
	a.cluster.Run(ctx)
	running.Wait()
}

// Cluster is the means by which the API asks other nodes.
func (a *API) Cluster() *cluster.Cluster { return a.cluster }

// Handle adds a route for callers with a role.
func Handle[T any](a *API, method, route string, role auth.Role, handler jsonapi.Handler[T]) {
	if method == http.MethodPost {
		handler = inTime(handler)
	}
	a.mux.Handle(method+" "+jsonapi.Prefix+route, a.opts.Guard.Require(role, handler))
}

// whenReady withholds an answer that may be partial, unless the caller says that it knows.
func whenReady[T any](a *API, handler jsonapi.Handler[T]) jsonapi.Handler[T] {
	return func(ctx context.Context, query url.Values) (none T, err error) {
		if err := a.opts.Gate.Err(); err != nil && query.Get("partial") != "true" {
			return none, err
		}
		return handler(ctx, query)
	}
}

package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/cmd/rollcall/access"
	"github.com/rollcall-mesh/rollcall/registry"
)

// Prefix comes before every route.
const Prefix = "/api/v1/"

// A list holds DefaultLimit items unless more are asked for, and never over MaxLimit.
const (
	DefaultLimit = 100
	MaxLimit     = 10_000
)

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

	Handle(a, "GET", "status", access.Read, a.getStatus)
	Handle(a, "GET", "services", access.Read, whenReady(a, a.listServices))
	Handle(a, "GET", "service", access.Read, whenReady(a, a.explainService))
	Handle(a, "GET", "instances", access.Read, whenReady(a, a.listInstances))
	Handle(a, "GET", "instance", access.Read, whenReady(a, a.explainInstance))
	Handle(a, "GET", "find", access.Read, whenReady(a, a.find))
	Handle(a, "GET", "proxies", access.Read, a.listProxies)
	Handle(a, "GET", "events", access.Read, a.listEvents)
	Handle(a, "GET", "progress", access.Read, a.getProgress)
	Handle(a, "POST", "drain", access.Operate, a.drain)
	Handle(a, "POST", "undrain", access.Operate, a.undrain)
	Handle(a, "POST", "evict", access.Operate, a.evict)
	Handle(a, "POST", "release", access.Operate, a.release)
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

// Handler answers a request from its query.
type Handler[T any] func(context.Context, url.Values) (T, error)

// Handle adds a route under Prefix for callers with a role.
func Handle[T any](a *API, method, route string, role access.Role, handler Handler[T]) {
	a.mux.Handle(method+" "+Prefix+route, a.opts.Guard.Require(role, handler))
}

func (h Handler[T]) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	reply, err := h.answer(r)
	if err != nil {
		refusal := asError(err)
		w.WriteHeader(refusal.Status)
		reply = refusal
	}
	_ = json.NewEncoder(w).Encode(reply) // fails only if the caller has gone
}

func (h Handler[T]) answer(r *http.Request) (any, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, badRequest("the query is malformed: %v", err)
	}
	return h(r.Context(), query)
}

// whenReady withholds a view that may be partial, unless the caller says that it knows.
func whenReady[T any](a *API, handler Handler[T]) Handler[T] {
	return func(ctx context.Context, query url.Values) (none T, err error) {
		if reason := a.opts.Gate.Reason(); reason != "" && query.Get("partial") != "true" {
			return none, &Error{http.StatusServiceUnavailable, "not ready: " + reason}
		}
		return handler(ctx, query)
	}
}

// Error is a refusal, on both sides of the API.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

func badRequest(format string, args ...any) error {
	return &Error{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

// NotFound is the Error for a name that the registry does not have.
func NotFound(format string, args ...any) error {
	return &Error{http.StatusNotFound, fmt.Sprintf(format, args...)}
}

func asError(err error) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	return &Error{http.StatusServiceUnavailable, err.Error()}
}

func limitOf(query url.Values) (int, error) {
	if !query.Has("limit") {
		return DefaultLimit, nil
	}
	limit, err := strconv.Atoi(query.Get("limit"))
	if err != nil || limit < 1 || limit > MaxLimit {
		return 0, badRequest("limit must be a number from 1 to %d", MaxLimit)
	}
	return limit, nil
}

func durationOf(query url.Values, name string, unset time.Duration) (time.Duration, error) {
	if !query.Has(name) {
		return unset, nil
	}
	duration, err := time.ParseDuration(query.Get(name))
	if err != nil || duration < 0 {
		return 0, badRequest("%s must be a duration such as 10s", name)
	}
	return duration, nil
}

func searchOf(query url.Values) string {
	return strings.ToLower(strings.TrimSpace(query.Get("search")))
}

func keyOf(query url.Values) (registry.Key, error) {
	if query.Get("app") == "" || query.Get("id") == "" {
		return registry.Key{}, badRequest("name an instance with app and id")
	}
	return registry.NewKey(query.Get("app"), query.Get("id")), nil
}

// KeyQuery names an instance in a query.
func KeyQuery(key registry.Key) url.Values { return url.Values{"app": {key.App}, "id": {key.ID}} }

// first cuts a list to a limit, and is never nil, so that JSON has an array.
func first[T any](items []T, limit int) []T {
	if items == nil {
		return []T{}
	}
	return items[:min(len(items), limit)]
}

package views

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/config"
	"github.com/rollcall-mesh/rollcall/internal/migration/projection"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

const pathPrefix = "/views/"

// served is a view that callers can fetch. Its view and handler are made by the first commit.
type served struct {
	configured bool
	config     config.View
	callers    *cluster.Callers
	view       *projection.Projection
	handler    *eureka.Handler
}

func (m *Manager) ensureView(name string) *served {
	if m.views[name] == nil {
		m.views[name] = &served{callers: cluster.NewCallers(maxCallers)}
	}
	return m.views[name]
}

// Owns reports whether a request's path is a view's.
func (m *Manager) Owns(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, pathPrefix) }

// ServeHTTP must get requests as a eureka.Handler does, once they have passed auth.Guard.Authenticate.
func (m *Manager) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	typed, _, _ := strings.Cut(strings.TrimLeft(strings.TrimPrefix(r.URL.Path, pathPrefix), "/"), "/")
	name := strings.ToLower(typed)
	if name != typed {
		r = r.Clone(r.Context())
		r.URL.Path, r.URL.RawPath = strings.Replace(r.URL.Path, typed, name, 1), strings.Replace(r.URL.RawPath, typed, name, 1)
	}
	if s, found := m.published.Load().views[name]; found {
		s.handler.ServeHTTP(w, r)
		return
	}
	// Writes go on, or a caller that was pointed here too soon would lose its own lease.
	options := m.optionsFor(name, lists.New())
	options.RefuseReads = func() error {
		if err := m.opts.Gate.Err(); err != nil {
			return &eureka.Refusal{Status: http.StatusServiceUnavailable, Message: err.Error()}
		}
		return &eureka.Refusal{Status: http.StatusNotFound, Message: fmt.Sprintf("the config has no view named %.100q", name)}
	}
	eureka.NewHandler(options).ServeHTTP(w, r)
}

func (m *Manager) newHandler(name string, s *served) *eureka.Handler {
	options := m.optionsFor(name, s.view.Lists)
	options.OnFetch = append(slices.Clip(options.OnFetch), func(r *http.Request) {
		// People who look at a view keep no copy and need no sidecar.
		if caller := auth.CallerOf(r.Context()); m.opts.Gate.Ready() && !eureka.ByHand(caller.Agent()) {
			s.callers.Note(caller)
		}
	})
	return eureka.NewHandler(options)
}

// optionsFor makes a handler that follows nothing, and so may be dropped at any time.
func (m *Manager) optionsFor(name string, cache *lists.Cache) eureka.Options {
	options := m.opts.Eureka
	options.Prefix, options.Lists = pathPrefix+name, cache
	return options
}

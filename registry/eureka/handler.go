// Package eureka serves Eureka's REST API from a registry.
package eureka

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/readiness"
	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

// Options configure a Handler. Only Registry is required.
type Options struct {
	Registry *registry.Registry
	Gate     *readiness.Gate
	Log      *zap.Logger
	// ServedUntil is when the node last served before a restart: see lists.Cache.Follow.
	// Make the handler before restoring the registry, so that it learns of recent cancels.
	ServedUntil time.Time

	// The hooks are called in this order.

	// Authorize is asked about every request. Without it anyone may do anything.
	Authorize Authorize
	// OnDenied is told when Authorize refuses.
	OnDenied func()
	// CatchUp is registry.Backend's, for the requests whose answer may depend on other nodes. Its error is a 503.
	CatchUp func(ctx context.Context, missing bool) error
	// OnFetch are told of each allowed read of a list: see Need.List.
	OnFetch []func(*http.Request)
	// RefuseReads can refuse every allowed read, with an error as Authorize's.
	RefuseReads func() error
	// BeforeWrite can delay or refuse a client's write, once ctx shows whether the client has hung up.
	// It is not asked about heartbeats, or about peers' batches.
	BeforeWrite func(ctx context.Context) error

	// Prefix, such as "/views/web", comes before the usual base paths.
	Prefix string
	// Lists, if set, answers every read in place of the registry, and its owner feeds it.
	Lists *lists.Cache
	// Regions are listed beside Lists.
	Regions Regions
	// Replication, if set, serves the routes under peerreplication/ to callers that may Replicate.
	// Its path is what follows that, without outer slashes: "batch", say.
	Replication Delegate
	// Forward, if set, takes every allowed write in place of the registry.
	// Its path is what follows the base, as it was sent: "apps/CART/a/status", say.
	Forward Delegate
	// Replicas, if set, lists the peers for the status route.
	Replicas func() []Replica
}

// Delegate serves an authorized request. If it returns an error it has written nothing, and the handler refuses.
type Delegate func(w http.ResponseWriter, r *http.Request, path string, origin registry.Origin) error

// Handler serves /eureka, /eureka/v2, /v2 and /lastn. It must get requests as they were sent: an id may hold
// slashes and dots, which http.ServeMux would clean away, and clients follow no redirect.
type Handler struct {
	opts       Options
	recent     recent
	unions     unions
	started    time.Time
	servedFull atomic.Bool
}

// NewHandler returns a handler that follows the registry for as long as that lives.
func NewHandler(opts Options) *Handler {
	opts.Gate = cmp.Or(opts.Gate, new(readiness.Gate))
	opts.Log = cmp.Or(opts.Log, zap.NewNop())
	h := &Handler{opts: opts, started: time.Now()}
	if opts.Lists == nil {
		h.opts.Lists = lists.New()
		h.opts.Lists.Follow(opts.Registry, opts.ServedUntil)
	}
	if opts.Prefix == "" {
		opts.Registry.Follow(nil, h.recent.note)
	}
	return h
}

// Owns reports whether a request's path is the handler's to answer.
func (h *Handler) Owns(r *http.Request) bool {
	_, ok := belowBase(r.URL, h.opts.Prefix)
	return ok || h.opts.Prefix == "" && r.URL.Path == recentPath
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := h.route(w, r); err != nil {
		h.refuse(w, r, err)
	}
}

// refuse answers with an error's text. An error of no known kind is the caller's fault.
func (h *Handler) refuse(w http.ResponseWriter, r *http.Request, err error) {
	status := http.StatusBadRequest
	refusal, isRefusal := errors.AsType[*Refusal](err)
	switch {
	case isRefusal:
		refusal.Answer(w)
		return
	case errors.Is(err, registry.ErrNotFound):
		// Jersey clients parse any body as an instance, and when that fails they never register again.
		w.WriteHeader(http.StatusNotFound)
		return
	case errors.Is(err, registry.ErrNotCommitted):
		// The cause may name files or servers, and the committer has logged it.
		status, err = http.StatusServiceUnavailable, registry.ErrNotCommitted
	case errors.Is(err, registry.ErrFull):
		status = http.StatusInsufficientStorage
	case errors.Is(err, codec.ErrTooLarge):
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, codec.ErrUnsupported):
		status = http.StatusUnsupportedMediaType
	}
	if r.Method == http.MethodPost {
		// Several clients take a refused registration for a success, so this may be the only trace of it.
		h.opts.Log.Warn("write refused",
			zap.String("path", r.URL.Path), zap.String("from", callerIP(r)), zap.Error(err))
	}
	http.Error(w, err.Error(), status)
}

// callerIP drops the port from the peer's address.
func callerIP(r *http.Request) string {
	return strings.Trim(r.RemoteAddr[:max(strings.LastIndexByte(r.RemoteAddr, ':'), 0)], "[]")
}

package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/rollcall-mesh/rollcall/internal/auth"
)

// Handler answers a request from its query.
type Handler[T any] func(context.Context, url.Values) (T, error)

// Handle adds a route under Prefix for callers with a role.
func Handle[T any](a *API, method, route string, role auth.Role, handler Handler[T]) {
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
		if err := a.opts.Gate.Err(); err != nil && query.Get("partial") != "true" {
			return none, err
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

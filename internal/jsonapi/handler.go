// Package jsonapi is the form of the admin API, on both sides: arguments in the query, and JSON in the reply.
package jsonapi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
)

// Prefix comes before every route.
const Prefix = "/api/v1/"

// Handler answers a request from its query.
type Handler[T any] func(context.Context, url.Values) (T, error)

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
		return nil, BadRequest("the query is malformed: %v", err)
	}
	return h(r.Context(), query)
}

// Error is a refusal, on both sides of the API.
type Error struct {
	Status  int    `json:"-"`
	Message string `json:"error"`
}

func (e *Error) Error() string { return e.Message }

// BadRequest is the Error for a bad argument.
func BadRequest(format string, args ...any) error {
	return &Error{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

// Conflict is the Error for a change that the present state does not allow.
func Conflict(format string, args ...any) error {
	return &Error{http.StatusConflict, fmt.Sprintf(format, args...)}
}

// NotFound is the Error for a name that the registry does not have.
func NotFound(format string, args ...any) error {
	return &Error{http.StatusNotFound, fmt.Sprintf(format, args...)}
}

// IsFinal reports whether asking again would get the same refusal.
func IsFinal(err error) bool {
	refusal, ok := errors.AsType[*Error](err)
	return ok && refusal.Status < http.StatusInternalServerError
}

func asError(err error) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	return &Error{http.StatusServiceUnavailable, err.Error()}
}

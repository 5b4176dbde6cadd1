// Package refusal has the error that turns a caller away, on any route.
package refusal

import (
	"errors"
	"net/http"
)

// Error is an error with its own HTTP status.
type Error struct {
	Status  int
	Message string
	// Challenge, if set, is sent as WWW-Authenticate.
	Challenge string
	// Close ends the connection: only a new handshake can bring another certificate, and a body may never end.
	Close bool
}

func (e *Error) Error() string { return e.Message }

// Answer writes the refusal as a reply.
func (e *Error) Answer(w http.ResponseWriter) {
	if e.Challenge != "" {
		w.Header().Set("WWW-Authenticate", e.Challenge)
	}
	if e.Close {
		w.Header().Set("Connection", "close")
	}
	http.Error(w, e.Message, e.Status)
}

// Busy refuses a request that the node has no room for. On a 503, Eureka's clients and peers try again or elsewhere.
func Busy(cause error) *Error {
	return &Error{Status: http.StatusServiceUnavailable, Message: cause.Error(), Close: true}
}

// Of returns the Error in err's chain, or else a 403 with its text.
func Of(err error) *Error {
	if refusal, ok := errors.AsType[*Error](err); ok {
		return refusal
	}
	return &Error{Status: http.StatusForbidden, Message: err.Error()}
}

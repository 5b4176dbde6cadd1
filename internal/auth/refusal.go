package auth

import (
	"fmt"
	"net/http"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/internal/refusal"
)

// Every error that turns a caller away is a *refusal.Error, on any route. Its text holds no secret.
var (
	errWrongSecret = unauthorized("wrong user name, password or token")
	errUnknownKind = unauthorized("the Authorization header must hold Basic or Bearer credentials")
	errRevoked     = unauthorized("the credential has been revoked")
	errUntrusted   = badCertificate("the client certificate's authority is no longer trusted")
	errBusy        = &refusal.Error{Status: http.StatusTooManyRequests, Message: "too many passwords are waiting to be checked; try again"}
)

func unauthorized(message string) *refusal.Error {
	return &refusal.Error{Status: http.StatusUnauthorized, Message: message, Challenge: `Basic realm="Rollcall"`}
}

func badCertificate(message string) error {
	err := unauthorized(message)
	err.Close = true
	return err
}

func forbidden(format string, args ...any) error {
	return &refusal.Error{Status: http.StatusForbidden, Message: fmt.Sprintf(format, args...)}
}

// refused logs a refusal and returns it. Only a configured name is logged: an unknown one may be a misplaced secret.
func (c *Caller) refused(err error) error {
	c.guard.sampled.Warn("refused a caller", zap.Stringer("from", c.addr), zap.String("port", c.port.name),
		zap.String("credential", c.claimed), zap.String("reason", err.Error()))
	return err
}

package server

import (
	"errors"
	"net/http"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

var errUnguarded = errors.New("this route does not check credentials, so it serves nobody")

// authorize says which roles each of Eureka's actions needs. The handler must be wrapped in Guard.Authenticate.
func authorize(r *http.Request, need eureka.Need) (actor string, err error) {
	caller := auth.CallerOf(r.Context())
	if caller == nil {
		return "", errUnguarded
	}
	write := auth.Write{
		App: need.Key.App, Sent: need.Sent, Stored: need.Stored, Preliminary: need.Action == eureka.Register && need.Sent == nil,
	}
	switch need.Action {
	case eureka.Read:
		err = caller.Require(auth.Read)
	case eureka.Register, eureka.Renew:
		err = caller.MayWrite(write, auth.Peer)
	case eureka.Cancel, eureka.ChangeStatus, eureka.EditMetadata:
		err = caller.MayWrite(write, auth.Operate, auth.Peer)
	default:
		err = caller.Require(auth.Peer)
	}
	return caller.Actor(), err
}

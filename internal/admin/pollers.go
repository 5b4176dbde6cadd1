package admin

import (
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth"
)

const (
	// pollInterval is how often Eureka's clients fetch by default.
	pollInterval = 30 * time.Second
	// A caller that has not fetched for pollerRemembered is taken to be gone.
	pollerRemembered = 10 * pollInterval
	maxPollers       = 5
)

// NoteFetch records a caller that has fetched a list from the Eureka API. Only a few are kept, since what matters
// is that there are any: many processes can share an address, so one fetch says nothing of the others' copies.
func (a *API) NoteFetch(caller *auth.Caller) { a.pollers.Note(caller) }

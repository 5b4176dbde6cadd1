package admin

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/cluster"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

const (
	// pollInterval is how often Eureka's clients fetch by default.
	pollInterval = 30 * time.Second
	// A caller that has not fetched for pollerRemembered is taken to be gone.
	pollerRemembered = 10 * pollInterval
	maxPollers       = 5
)

// NewPollers returns the record of who fetches lists from the Eureka API. It keeps only a few, since what matters
// is that there are any: many processes can share an address, so one fetch says nothing of the others' copies.
func NewPollers() *cluster.Callers { return cluster.NewCallers(maxPollers) }

// Poller is a cluster.Caller as the API shows it.
type Poller struct {
	Address   netip.Addr    `json:"address"`
	UserAgent string        `json:"userAgent,omitempty"`
	Ago       words.Seconds `json:"secondsAgo"`
}

func (p Poller) String() string {
	if p.UserAgent == "" {
		return p.Address.String()
	}
	return fmt.Sprintf("%s (%s)", p.Address, p.UserAgent)
}

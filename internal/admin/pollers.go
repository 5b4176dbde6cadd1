package admin

import (
	"fmt"
	"net/netip"
	"slices"
	"sync"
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

// Poller is a caller that fetches lists from the Eureka API, and so keeps a copy that no push reaches.
type Poller struct {
	Address   netip.Addr `json:"address"`
	UserAgent string     `json:"userAgent,omitempty"`
	Ago       Seconds    `json:"secondsAgo"`
	at        time.Time
}

func (p Poller) String() string {
	if p.UserAgent == "" {
		return p.Address.String()
	}
	return fmt.Sprintf("%s (%s)", p.Address, p.UserAgent)
}

// Pollers remembers the latest few. That there are any is what matters: many processes can share an address,
// so one fetch from it says nothing of the others' copies. The zero value is ready.
type Pollers struct {
	mu     sync.Mutex
	latest []Poller
}

// Note is told of each allowed fetch of a list.
func (p *Pollers) Note(caller *auth.Caller) {
	poller := Poller{Address: caller.Addr(), UserAgent: caller.Agent(), at: time.Now()}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.latest = slices.DeleteFunc(p.latest, func(other Poller) bool { return other.Address == poller.Address && other.UserAgent == poller.UserAgent })
	p.latest = slices.Insert(first(p.latest, maxPollers-1), 0, poller)
}

func (p *Pollers) list() []Poller {
	p.mu.Lock()
	defer p.mu.Unlock()
	var pollers []Poller
	for _, poller := range p.latest {
		if ago := time.Since(poller.at); ago < pollerRemembered {
			poller.Ago = secondsOf(ago)
			pollers = append(pollers, poller)
		}
	}
	return pollers
}

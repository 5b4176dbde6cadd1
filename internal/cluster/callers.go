package cluster

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/internal/words"
)

// Caller is an address that fetches lists from a Eureka API, and so keeps a copy that no push reaches.
// It holds an age in place of a time, so nodes' clocks need not agree. views.json stores it, so a tag may not change.
type Caller struct {
	Address   netip.Addr    `json:"address"`
	UserAgent string        `json:"userAgent,omitempty"`
	Ago       time.Duration `json:"ago"`
}

// Callers remembers when each address last fetched. It is safe for concurrent use.
type Callers struct {
	limit int

	mu    sync.Mutex
	last  map[netip.Addr]fetch
	added bool
}

type fetch struct {
	agent string
	at    time.Time
}

// NewCallers returns a Callers that, once it holds limit addresses, forgets an arbitrary one for each new one.
func NewCallers(limit int) *Callers { return &Callers{limit: limit, last: map[netip.Addr]fetch{}} }

// Note records a fetch.
func (c *Callers) Note(caller *auth.Caller) {
	c.note(MachineOf(caller.Addr()), fetch{caller.Agent(), time.Now()})
}

// Learn takes in what a node said of its callers at a time.
func (c *Callers) Learn(others []Caller, at time.Time) {
	for _, other := range others {
		c.note(other.Address, fetch{other.UserAgent, at.Add(-other.Ago)})
	}
}

func (c *Callers) note(from netip.Addr, f fetch) {
	c.mu.Lock()
	defer c.mu.Unlock()
	earlier, known := c.last[from]
	if !f.at.After(earlier.at) {
		return
	}
	if !known && len(c.last) >= c.limit {
		for other := range c.last {
			delete(c.last, other)
			break
		}
	}
	c.last[from], c.added = f, c.added || !known
}

// List returns those that have fetched within a period, by address.
func (c *Callers) List(period time.Duration) (list []Caller) {
	c.each(period, func(caller Caller) { list = append(list, caller) })
	slices.SortFunc(list, func(a, b Caller) int { return a.Address.Compare(b.Address) })
	return list
}

// Count is the length of List.
func (c *Callers) Count(period time.Duration) (n int) {
	c.each(period, func(Caller) { n++ })
	return n
}

func (c *Callers) each(period time.Duration, visit func(Caller)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for from, f := range c.last {
		if ago := now.Sub(f.at); ago < period {
			visit(Caller{from, f.agent, ago})
		}
	}
}

// Prune forgets those that have not fetched within a period. It reports whether any is left, and whether any is
// new since the last call.
func (c *Callers) Prune(period time.Duration) (left, added bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(c.last, func(_ netip.Addr, f fetch) bool { return now.Sub(f.at) >= period })
	added, c.added = c.added, false
	return len(c.last) > 0, added
}

// MachineOf gives a caller and its sidecar one address, though they may choose different loopback addresses.
func MachineOf(addr netip.Addr) netip.Addr {
	if addr == netip.IPv6Loopback() {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return addr.Unmap().WithZone("")
}

// Poller is a Caller as the API shows it.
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

// Poller converts c.
func (c Caller) Poller() Poller { return Poller{c.Address, c.UserAgent, words.SecondsOf(c.Ago)} }

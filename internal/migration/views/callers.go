package views

import (
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/auth"
	"github.com/rollcall-mesh/rollcall/registry/eureka"
)

const (
	// A caller counts as present for three of Eureka's default fetch intervals.
	callerPresent = 90 * time.Second
	// One that has been silent for three of a Java client's longest back-offs is taken to be gone.
	callerRemembered = 15 * time.Minute

	maxCallers = 100_000
)

// callers remembers when each address last read a view.
type callers struct {
	mu    sync.Mutex
	last  map[netip.Addr]visit
	added bool
}

type visit struct {
	agent string
	at    time.Time
}

// noteFetch leaves out people who look at a view. They keep no copy and need no sidecar.
func (c *callers) noteFetch(caller *auth.Caller) {
	if agent := caller.Agent(); !eureka.ByHand(agent) {
		c.note(machineOf(caller.Addr()), visit{agent, time.Now()})
	}
}

func (c *callers) note(from netip.Addr, v visit) {
	c.mu.Lock()
	defer c.mu.Unlock()
	earlier, known := c.last[from]
	if !v.at.After(earlier.at) || !known && len(c.last) >= maxCallers {
		return
	}
	if c.last == nil {
		c.last = map[netip.Addr]visit{}
	}
	c.last[from], c.added = v, c.added || !known
}

// learn takes in what a node said of its callers at a time.
func (c *callers) learn(others []CallerState, at time.Time) {
	for _, other := range others {
		c.note(other.Address, visit{other.UserAgent, at.Add(-other.Ago)})
	}
}

// list returns those that have read the view within a period, by address.
func (c *callers) list(period time.Duration) []CallerState {
	var list []CallerState
	c.mu.Lock()
	now := time.Now()
	for from, v := range c.last {
		if ago := now.Sub(v.at); ago < period {
			list = append(list, CallerState{from, v.agent, ago})
		}
	}
	c.mu.Unlock()
	slices.SortFunc(list, func(a, b CallerState) int { return a.Address.Compare(b.Address) })
	return list
}

// count is the length of list.
func (c *callers) count(period time.Duration) (n int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	for _, v := range c.last {
		if now.Sub(v.at) < period {
			n++
		}
	}
	return n
}

// prune forgets the callers that are gone. It reports whether any is left, and whether any is new since the last call.
func (c *callers) prune() (left, added bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	maps.DeleteFunc(c.last, func(_ netip.Addr, v visit) bool { return now.Sub(v.at) >= callerRemembered })
	added, c.added = c.added, false
	return len(c.last) > 0, added
}

// machineOf gives a caller and its sidecar one address, though they may choose different loopback addresses.
func machineOf(addr netip.Addr) netip.Addr {
	if addr == netip.IPv6Loopback() {
		return netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return addr.Unmap().WithZone("")
}

package registry

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// SkewTolerance is how far two nodes' clocks may differ before it is corrected and reported. It is above what the
// delay of a message adds.
const SkewTolerance = 2 * time.Second

// ClockReading is a node's clock, as it tells the others.
type ClockReading struct {
	At time.Time `json:"at"`
	// Correction is what the node adds to At to date its writes. Clocks counts the clocks that this is the median of.
	Correction time.Duration `json:"correction,omitempty"`
	Clocks     int           `json:"clocks,omitempty"`
}

// clusterClock makes nodes date their writes alike, so that the later of two wins even if one node's clock is wrong.
// Each takes the median of all the clocks that it has compared with its own, and remembers them through a partition.
type clusterClock struct {
	correction atomic.Int64

	mu      sync.Mutex
	members map[string]memberClock
}

type memberClock struct {
	ClockReading
	// skew is how far it is ahead of this node's, or 0 within SkewTolerance.
	skew time.Duration
}

// Now is the time by which the cluster dates writes.
func (r *Registry) Now() time.Time {
	return r.opts.Now().Add(time.Duration(r.clusterClock.correction.Load()))
}

// ReadClock returns this node's reading, for other nodes to compare with.
func (r *Registry) ReadClock() ClockReading {
	c := &r.clusterClock
	c.mu.Lock()
	defer c.mu.Unlock()
	return ClockReading{At: r.opts.Now().UTC(), Correction: c.median(), Clocks: 1 + len(c.members)}
}

// CompareClock takes a member's reading, which must be well under SkewTolerance old.
func (r *Registry) CompareClock(member string, theirs ClockReading) {
	skew := theirs.At.Sub(r.opts.Now())
	if skew.Abs() < SkewTolerance {
		skew = 0
	}
	r.clusterClock.update(func(members map[string]memberClock) { members[member] = memberClock{theirs, skew} })
}

// ForgetClock is for a member that has left.
func (r *Registry) ForgetClock(member string) {
	r.clusterClock.update(func(members map[string]memberClock) { delete(members, member) })
}

// ClockSkew is how far a member's clock is ahead of this node's, or 0 within SkewTolerance.
func (r *Registry) ClockSkew(member string) time.Duration {
	r.clusterClock.mu.Lock()
	defer r.clusterClock.mu.Unlock()
	return r.clusterClock.members[member].skew
}

// ClockProblem puts ClockSkew in words. It is empty if there is none.
func (r *Registry) ClockProblem(member string) string {
	switch skew := r.ClockSkew(member).Round(time.Second); {
	case skew > 0:
		return fmt.Sprintf("its clock is %v ahead of this node's", skew)
	case skew < 0:
		return fmt.Sprintf("its clock is %v behind this node's", -skew)
	default:
		return ""
	}
}

func (c *clusterClock) update(change func(map[string]memberClock)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change(c.members)
	// A node that has started in a partition follows a member that has compared more clocks than it can.
	correction, clocks := c.median(), 1+len(c.members)
	for m := range maps.Values(c.members) {
		if m.Clocks > clocks {
			correction, clocks = m.skew+m.Correction, m.Clocks
		}
	}
	if correction.Abs() < SkewTolerance {
		correction = 0
	}
	c.correction.Store(int64(correction))
}

// median takes the earlier of two middle clocks, so that two nodes choose the same one.
func (c *clusterClock) median() time.Duration {
	skews := []time.Duration{0}
	for _, m := range c.members {
		skews = append(skews, m.skew)
	}
	slices.Sort(skews)
	return skews[(len(skews)-1)/2]
}

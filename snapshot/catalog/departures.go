package catalog

import (
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
)

// shutdownTime is how long an app may go on answering after it has cancelled. It is also the longest that a live
// instance stays displaced on a node that does not get its heartbeats.
const shutdownTime = 2 * time.Minute

// departure is a workload that went while it displaced another.
type departure struct {
	rival *snapshot.Candidate
	at    time.Time
}

// keepDisplaced has those that a departing workload displaced stay out, unless they show that they are alive.
func (c *Catalog) keepDisplaced(departing *snapshot.Candidate) {
	for earlier, s := range c.rivalsOf(departing) {
		if byAge(departing, earlier) > 0 && departing.Displaces(earlier) {
			c.leftBy[earlier.Key] = departure{departing, time.Now()}
			c.challenge(earlier, s) // in a crowd it may not have been yet
		}
	}
}

func (c *Catalog) forgetDepartures() {
	c.mu.Lock()
	defer c.mu.Unlock()
	b, now := c.newBatch(), time.Now()
	for key, d := range c.leftBy {
		if now.Sub(d.at) >= shutdownTime {
			delete(c.leftBy, key)
			b.touchServices(c.candidates[key], changed, now)
		}
	}
	b.publish()
}

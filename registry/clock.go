package registry

import "time"

const (
	// pulse is the longest that Run sleeps, and so the most frozen time that can go unnoticed.
	pulse = 100 * time.Millisecond
	// freezeSlack separates a frozen process from an ordinary scheduling delay.
	freezeSlack = 250 * time.Millisecond
)

// clock is the time that counts against leases: monotonic, less the time during which the process was frozen
// and could take no heartbeat. Run reads it at least once a pulse, so a longer gap between readings is a freeze.
type clock struct {
	lastRead time.Time
	elapsed  time.Duration
	frozen   time.Duration
}

func newClock() clock { return clock{lastRead: time.Now()} }

func (c *clock) now() time.Duration {
	read := time.Now()
	gap := read.Sub(c.lastRead)
	if gap > pulse+freezeSlack {
		c.frozen += gap - pulse
		gap = pulse
	}
	c.lastRead = read
	c.elapsed += gap
	return c.elapsed
}

// wall converts a lease time to a time of day, as of the last reading.
func (c *clock) wall(at time.Duration) time.Time { return c.lastRead.Add(at - c.elapsed) }

// uptime is the time that has really passed, as of the last reading. Other nodes went on listening during a freeze.
func (c *clock) uptime() time.Duration { return c.elapsed + c.frozen }

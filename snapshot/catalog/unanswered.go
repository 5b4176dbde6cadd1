package catalog

import (
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot"
)

// An instance that left a call unanswered is checked for firstDoubt. Each report that soon follows the end of a
// doubt doubles that, since an instance that is still frozen costs one more call each time.
const (
	firstDoubt   = time.Minute
	longestDoubt = 16 * time.Minute
)

const unansweredReason = "a proxy reported a call that it did not answer"

// doubt is kept for as long again after it has ended.
type doubt struct {
	until  time.Time
	length time.Duration
}

// ReportUnanswered has proxies check the instance at an endpoint for a while. A report takes no traffic from an
// instance that answers those checks, so a false one does little harm. At most half of a service is doubted at once:
// a path that is slow everywhere says nothing of any instance.
func (c *Catalog) ReportUnanswered(cluster string, endpoint netip.AddrPort, grpc bool) {
	c.mu.RLock()
	_, member := c.doubtable(cluster, endpoint, grpc)
	c.mu.RUnlock()
	if member == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s, member := c.doubtable(cluster, endpoint, grpc)
	if member == nil {
		return
	}
	b, now := c.newBatch(), time.Now()
	doubted := slices.DeleteFunc(slices.Clone(s.members), func(m *snapshot.Candidate) bool { return !m.Unanswered })
	if len(doubted) >= len(s.members)/2 {
		// The latest report wins, or false ones could keep a frozen instance from ever being checked.
		oldest := slices.MinFunc(doubted, func(a, b *snapshot.Candidate) int { return c.doubts[a.Key].since().Compare(c.doubts[b.Key].since()) })
		if now.Sub(c.doubts[oldest.Key].since()) < upkeepInterval {
			return
		}
		delete(c.doubts, oldest.Key)
		b.refresh(oldest.Key, now)
	}
	length := min(max(2*c.doubts[member.Key].length, firstDoubt), longestDoubt)
	c.doubts[member.Key] = doubt{now.Add(length), length}
	b.refresh(member.Key, now)
	b.publish()
}

func (d doubt) since() time.Time { return d.until.Add(-d.length) }

// doubtable returns the instance at an endpoint, if it has siblings and is not yet checked. The caller holds the lock.
func (c *Catalog) doubtable(cluster string, endpoint netip.AddrPort, grpc bool) (*service, *snapshot.Candidate) {
	s, name := c.reportedOwner(cluster)
	if s == nil || s.static != nil || len(s.members) < 2 || !s.CanCheck(name, grpc) {
		return nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.choose(surroundings{c})
	for _, e := range s.endpoints {
		if e.IP == endpoint.Addr() && (e.Port == endpoint.Port() || e.GRPCPort == endpoint.Port()) && !e.Suspect && !e.Unanswered {
			return s, e.Candidate
		}
	}
	return nil, nil
}

// reportedOwner is owner for a cluster's StatName, which is what proxies report.
func (c *Catalog) reportedOwner(cluster string) (*service, snapshot.ClusterName) {
	s, name := c.owner(cluster)
	if s == nil && strings.Contains(name.Service, "_") {
		for _, dotted := range c.services {
			if snapshot.StatName(dotted.Name) == name.Service {
				return dotted, name
			}
		}
	}
	return s, name
}

// refresh parses an instance again, with or without its doubt.
func (b batch) refresh(key workload.Key, now time.Time) {
	b.replace(workload.Change{Key: key, Workload: b.candidates[key].Workload, At: now})
}

func (c *Catalog) endDoubts() {
	c.mu.Lock()
	defer c.mu.Unlock()
	b, now := c.newBatch(), time.Now()
	for key, d := range c.doubts {
		if c.candidates[key].Unanswered && !now.Before(d.until) {
			b.refresh(key, now)
		}
		if now.After(d.until.Add(d.length)) {
			delete(c.doubts, key)
		}
	}
	b.publish()
}

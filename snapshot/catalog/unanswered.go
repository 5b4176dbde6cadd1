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

// UnansweredCall is what a proxy has reported.
type UnansweredCall struct {
	Cluster  string
	Endpoint netip.AddrPort
	GRPC     bool
	// Unreachable says that no connection could be made.
	Unreachable bool
}

// doubt is kept for as long again after it has ended.
type doubt struct {
	until       time.Time
	length      time.Duration
	unreachable bool
}

// ReportUnanswered has proxies check the instance at an endpoint for a while. A report takes traffic from an instance
// that answers those checks only until the first, so a false one does little harm. Calls that were merely late put at
// most half of a service or subset in doubt: a path that is slow everywhere says nothing of any instance.
func (c *Catalog) ReportUnanswered(call UnansweredCall) {
	c.mu.RLock()
	_, _, member := c.doubtable(call)
	c.mu.RUnlock()
	if member == nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s, name, member := c.doubtable(call)
	if member == nil {
		return
	}
	b, now := c.newBatch(), time.Now()
	if !call.Unreachable && !b.makeRoomForDoubt(s, name.Subset, now) {
		return
	}
	length := min(max(2*c.doubts[member.Key].length, firstDoubt), longestDoubt)
	if !s.CanCheck(name, call.GRPC) {
		length = *s.Policy.Outliers.EjectFor // it may fail every check, so this is an ejection
	}
	c.doubts[member.Key] = doubt{now.Add(length), length, call.Unreachable}
	b.refresh(member.Key, now)
	b.publish()
}

// makeRoomForDoubt lets the latest report win, or false ones could keep a frozen instance from ever being checked.
func (b batch) makeRoomForDoubt(s *service, subset string, now time.Time) bool {
	peers := slices.DeleteFunc(slices.Clone(s.members), func(m *snapshot.Candidate) bool {
		return !m.Has(s.Policy.Subsets[subset]) || m.Unanswered && b.doubts[m.Key].unreachable
	})
	room := len(peers) / 2
	doubted := slices.DeleteFunc(peers, func(m *snapshot.Candidate) bool { return !m.Unanswered })
	if room == 0 || len(doubted) < room {
		return room > 0
	}
	oldest := slices.MinFunc(doubted, func(x, y *snapshot.Candidate) int { return b.doubts[x.Key].since().Compare(b.doubts[y.Key].since()) })
	if now.Sub(b.doubts[oldest.Key].since()) < upkeepInterval {
		return false
	}
	delete(b.doubts, oldest.Key)
	b.refresh(oldest.Key, now)
	return true
}

func (d doubt) since() time.Time { return d.until.Add(-d.length) }

// doubtable returns the instance that a call went to, if it has siblings and is not yet checked. The caller holds the lock.
func (c *Catalog) doubtable(call UnansweredCall) (*service, snapshot.ClusterName, *snapshot.Candidate) {
	s, name := c.reportedOwner(call.Cluster)
	if s == nil || s.static != nil || s.size() < 2 || !s.heeds(call, name) {
		return nil, name, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.choose(surroundings{c})
	for _, e := range s.withFailover {
		if e.IP == call.Endpoint.Addr() && (e.Port == call.Endpoint.Port() || e.GRPCPort == call.Endpoint.Port()) && !e.Suspect && !e.Unanswered {
			return s, name, e.Candidate
		}
	}
	return nil, name, nil
}

func (s *service) heeds(call UnansweredCall, name snapshot.ClusterName) bool {
	switch {
	case s.HealthPath != "": // its instances are checked anyway
		return false
	case call.Unreachable:
		return *s.Policy.Outliers.ConnectFailures > 0 && *s.Policy.Outliers.MaxPercent > 0
	default: // a session that calls before its instance's first check would move for good
		return s.Policy.Sticky == nil && s.CanCheck(name, call.GRPC)
	}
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

package catalog

import (
	"net/netip"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/internal/workload"
	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

// A suspect is checked for firstCheck, or avoided for as long as some ejections. Evidence that soon follows the end
// of a doubt doubles that, since an instance that is still bad costs more calls each time.
const (
	firstCheck       = time.Minute
	ejectionsAvoided = 3
	longestDoubt     = 16 * time.Minute
	// staleEvidence is how long after the start of a doubt reports may still tell of calls from before it.
	staleEvidence = 2 * snapshot.ReportInterval
)

// Evidence is what proxies have reported against the instance at an endpoint.
type Evidence struct {
	Cluster   string             `json:"cluster"`
	Endpoint  netip.AddrPort     `json:"endpoint"`
	GRPC      bool               `json:"grpc,omitempty"`
	Suspicion snapshot.Suspicion `json:"suspicion"`
	// Age is the time since the latest report.
	Age time.Duration `json:"age"`
}

// doubt is kept for as long again after it has ended.
type doubt struct {
	until     time.Time
	length    time.Duration
	suspicion snapshot.Suspicion
}

func (d doubt) since() time.Time { return d.until.Add(-d.length) }

func (d doubt) at(now time.Time) snapshot.Suspicion {
	if now.Before(d.until) {
		return d.suspicion
	}
	return 0
}

// Suspect has proxies check or avoid an instance for a while, and reports whether the evidence changed anything.
// A false report does little harm: an instance that answers its checks keeps its traffic, and few are ever avoided.
func (c *Catalog) Suspect(evidence Evidence) bool {
	c.mu.RLock()
	_, _, member := c.doubtable(evidence)
	c.mu.RUnlock()
	if member == nil {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s, name, member := c.doubtable(evidence)
	if member == nil {
		return false
	}
	b, now, suspicion := c.newBatch(), time.Now(), evidence.Suspicion
	if suspicion == snapshot.Unanswering && !b.makeRoomForCheck(s, name.Subset, now) || suspicion.Avoided() && s.roomToAvoid(member) < 1 {
		return false
	}
	length := firstCheck
	if suspicion.Avoided() {
		length = ejectionsAvoided * *s.Policy.Outliers.EjectFor
	}
	if last := c.doubts[member.Key]; last.suspicion.Avoided() == suspicion.Avoided() {
		length = max(length, min(2*last.length, longestDoubt))
	}
	if suspicion.Checked() && !s.CanCheck(name, evidence.GRPC) {
		length = *s.Policy.Outliers.EjectFor // it may fail every check, so this is an ejection
	}
	c.doubts[member.Key] = doubt{now.Add(length), length, suspicion}
	b.refresh(member.Key, now)
	b.publish()
	return true
}

// doubtable returns the instance that evidence is about, if that could change how it is treated. The caller holds the lock.
func (c *Catalog) doubtable(evidence Evidence) (*service, snapshot.ClusterName, *snapshot.Candidate) {
	s, name := c.reportedOwner(evidence.Cluster)
	if s == nil || s.static != nil || s.size() < 2 || !s.heeds(evidence, name) {
		return nil, name, nil
	}
	member := c.endpointAt(s, evidence.Endpoint)
	if member == nil || member.Suspicion.Avoided() || evidence.Suspicion.Checked() && (member.Suspect || member.Suspicion.Checked()) {
		return nil, name, nil
	}
	// Calls that failed before a doubt began are no news. Later ones show that an instance fails though it passes checks.
	reported := time.Now().Add(-evidence.Age)
	if last, doubted := c.doubts[member.Key]; doubted && reported.Before(last.since().Add(min(staleEvidence, last.length))) {
		return nil, name, nil
	}
	if reported.Before(time.Unix(0, member.Since)) && evidence.Age > 0 { // it was about an earlier process
		return nil, name, nil
	}
	return s, name, member
}

func (s *service) heeds(evidence Evidence, name snapshot.ClusterName) bool {
	p := s.Policy
	switch evidence.Suspicion {
	case snapshot.Unreachable: // with a health path, instances are checked anyway
		return s.HealthPath == "" && !s.Securing && *p.Outliers.ConnectFailures > 0 && *p.Outliers.MaxPercent > 0
	case snapshot.Unanswering: // a session that calls before its instance's first check would move for good
		return s.HealthPath == "" && p.Sticky == nil && s.CanCheck(name, evidence.GRPC)
	case snapshot.Failing:
		return *p.Outliers.ServerErrors > 0
	case snapshot.Slow: // any other policy has chosen its shares, or keeps callers with their instances
		return p.Balancing == policy.LeastRequest && p.Sticky == nil && p.SlowStart == nil && p.HintHeader == nil
	}
	return false
}

// makeRoomForCheck puts at most half of a service or subset in doubt for calls that were merely late: a path that is
// slow everywhere says nothing of any instance. The latest report wins, or false ones could keep a frozen instance
// from ever being checked.
func (b batch) makeRoomForCheck(s *service, subset string, now time.Time) bool {
	peers := slices.DeleteFunc(slices.Clone(s.members), func(m *snapshot.Candidate) bool {
		return !m.Has(s.Policy.Subsets[subset]) || m.Suspicion == snapshot.Unreachable
	})
	room := len(peers) / 2
	doubted := slices.DeleteFunc(peers, func(m *snapshot.Candidate) bool { return m.Suspicion != snapshot.Unanswering })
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

// roomToAvoid is how many more of an instance's siblings may be avoided. Those that may be dead cannot take their calls.
func (s *service) roomToAvoid(member *snapshot.Candidate) int {
	group, siblings, avoided := s.siblingGroup(member), 0, 0
	for _, m := range slices.Concat(s.members, s.remote.members) {
		if m.Unfit == "" && (m.Key == member.Key || !m.Suspect && !m.Suspicion.Checked()) && s.siblingGroup(m) == group {
			if siblings++; m.Suspicion.Avoided() {
				avoided++
			}
		}
	}
	return siblings*min(*s.Policy.Outliers.MaxPercent, 50)/100 - avoided
}

// refresh parses an instance again, with or without its doubt.
func (b batch) refresh(key workload.Key, now time.Time) {
	b.replace(workload.Change{Key: key, Workload: b.candidates[key].Workload, At: now})
}

// endDoubts also takes back an avoided instance whose siblings have become too few, one of a service at a time.
func (c *Catalog) endDoubts() {
	c.mu.Lock()
	defer c.mu.Unlock()
	b, now := c.newBatch(), time.Now()
	for key, d := range c.doubts {
		member := c.candidates[key]
		if member.Suspicion.Avoided() && b.isNeeded(member) {
			delete(c.doubts, key)
			b.refresh(key, now)
		} else if member.Suspicion != d.at(now) {
			b.refresh(key, now)
		}
		if now.After(d.until.Add(d.length)) {
			delete(c.doubts, key)
		}
	}
	b.publish()
}

func (b batch) isNeeded(member *snapshot.Candidate) bool {
	for name := range routable(member) {
		if b.touched[name] == nil && b.services[name].roomToAvoid(member) < 0 {
			return true
		}
	}
	return false
}

// Suspects lists the instances that reports have put in doubt, with no regard to order.
func (c *Catalog) Suspects() (suspects []Reported) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	for key := range c.doubts {
		if member := c.candidates[key]; member.Suspicion != 0 {
			for name := range routable(member) {
				suspects = append(suspects, c.services[name].reported(member))
			}
		}
	}
	return suspects
}

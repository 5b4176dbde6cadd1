package traffic

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/rollcall-mesh/rollcall/snapshot"
	"github.com/rollcall-mesh/rollcall/snapshot/catalog"
)

// What it takes to suspect an instance.
const (
	leastFailures = 5
	leastTicks    = 3
	// A slow one takes slowFloor over three calls in four, and slowFactor times as long as its siblings over nine in ten.
	leastSlowCalls = 8
	slowFloor      = 100 * time.Millisecond
	slowFactor     = 4
	// It must do so for longer than one report, since a pause of the instance or of a proxy delays all the calls in flight.
	leastSlowTime = snapshot.ReportInterval * 3 / 2
	// Its siblings must have answered leastSiblingCalls, and failed at most one in ten.
	leastSiblingCalls = 5
)

// siblings are instances that stand in for each other.
type siblings struct {
	// Doubtful are those that some node has asked about, and Rest is all that has been seen of the others.
	Doubtful map[netip.AddrPort][]statement `json:"doubtful,omitempty"`
	Rest     testimony                      `json:"rest"`
}

func (s *siblings) merge(other *siblings) {
	s.Rest.merge(&other.Rest)
	for addr, statements := range other.Doubtful {
		s.Doubtful[addr] = append(s.Doubtful[addr], statements...)
	}
}

// judge returns the evidence against those of the siblings that stand out. How many may be suspect is the catalog's rule.
func (s *siblings) judge(service string) (found []catalog.Evidence) {
	type charge struct {
		addr netip.AddrPort
		ballot
	}
	var failing, hanging, sluggish []charge
	sound := s.Rest
	for addr, statements := range s.Doubtful {
		if b := vote(statements, (*testimony).isFailing); b.carried && b.Failed >= leastFailures {
			failing = append(failing, charge{addr, b})
		} else if b := vote(statements, (*testimony).isHanging); b.carried && b.Waiting >= leastTicks {
			hanging = append(hanging, charge{addr, b})
		} else if b := vote(statements, slowerThan(slowFloor)); b.carried && b.Latency.total() >= leastSlowCalls {
			sluggish = append(sluggish, charge{addr, b})
		} else {
			for _, said := range statements {
				sound.merge(&said.testimony)
			}
		}
	}
	if sound.Succeeded < leastSiblingCalls || sound.Failed > sound.Succeeded/9 {
		return nil
	}
	accuse := func(c charge, suspicion snapshot.Suspicion) {
		found = append(found, catalog.Evidence{Cluster: service, Endpoint: c.addr, Suspicion: suspicion, Age: c.age})
	}
	slices.SortFunc(failing, func(a, b charge) int { return cmp.Or(cmp.Compare(b.Failed, a.Failed), a.addr.Compare(b.addr)) })
	for _, c := range failing {
		accuse(c, snapshot.Failing)
	}
	for _, c := range hanging {
		accuse(c, snapshot.Unanswering)
	}
	_, usual := sound.Latency.bucketAt(0.9)
	for _, c := range sluggish {
		b := vote(s.Doubtful[c.addr], slowerThan(max(slowFloor, slowFactor*usual)))
		if b.carried && b.began-b.age >= leastSlowTime && sound.Latency.total() >= leastSiblingCalls {
			accuse(c, snapshot.Slow)
		}
	}
	return found
}

func slowerThan(limit time.Duration) func(*testimony) bool {
	return func(t *testimony) bool {
		quick, _ := t.Latency.bucketAt(0.25)
		return quick >= limit
	}
}

func (b *buckets) total() uint64 { return b.wide().Total() }

// bucketAt returns the ends of the bucket that holds a quantile. With no calls that is the first.
func (b *buckets) bucketAt(q float64) (lower, upper time.Duration) {
	rank := q * float64(b.total())
	for i, bound := range Bounds {
		if rank -= float64(b[i]); rank <= 0 {
			return lower, bound
		}
		lower = bound
	}
	return lower, time.Hour
}

// ballot is the sum of the statements that accuse an instance, and the ages of their latest and earliest reports.
type ballot struct {
	testimony
	age, began time.Duration
	carried    bool
}

// vote gives each proxy one voice, that of its latest statement. One accuser is enough only if no proxy has seen
// otherwise meanwhile, since the fault may lie with that proxy, its network or its requests.
func vote(statements []statement, accuses func(*testimony) bool) (b ballot) {
	slices.SortFunc(statements, func(x, y statement) int { return cmp.Compare(x.Newest, y.Newest) })
	accusing := map[uint64]bool{}
	var defences []time.Duration
	var accusers int
	for _, said := range statements {
		accusation := accuses(&said.testimony)
		if _, heard := accusing[said.Proxy]; !heard {
			if accusing[said.Proxy] = accusation; accusation {
				if accusers++; accusers == 1 {
					b.age = said.Newest
				}
			} else if said.Succeeded > 0 {
				defences = append(defences, said.Newest)
			}
		}
		if accusation && accusing[said.Proxy] {
			b.merge(&said.testimony)
			b.began = max(b.began, said.Oldest)
		}
	}
	// A report tells of the interval before it, and the next of each proxy may still be on its way.
	defenders := len(slices.DeleteFunc(defences, func(age time.Duration) bool { return age > b.began+2*snapshot.ReportInterval }))
	b.carried = accusers > defenders
	return b
}

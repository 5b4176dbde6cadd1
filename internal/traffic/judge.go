package traffic

import (
	"cmp"
	"maps"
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
	Rest     byCaller                       `json:"rest"`
}

// byCaller adds up the testimony of each app's proxies.
type byCaller map[uint64]testimony

func (b byCaller) add(caller uint64, said testimony) {
	sum := b[caller]
	sum.merge(&said)
	b[caller] = sum
}

func (s *siblings) merge(other *siblings) {
	for caller, said := range other.Rest {
		s.Rest.add(caller, said)
	}
	for addr, statements := range other.Doubtful {
		s.Doubtful[addr] = append(s.Doubtful[addr], statements...)
	}
}

// charge is what most proxies say against an instance.
type charge struct {
	addr      netip.AddrPort
	suspicion snapshot.Suspicion
	ballot
}

// chargeAgainst has no suspicion if none is carried. usual is what a caller gets from other instances. What that
// caller also gets from those is no accusation.
func chargeAgainst(addr netip.AddrPort, statements []statement, usual func(caller uint64) testimony) charge {
	ask := func(accuses func(said, usual *testimony) bool) ballot {
		return vote(statements, func(said *statement) bool { return accuses(&said.testimony, new(usual(said.Caller))) })
	}
	if b := ask(func(said, usual *testimony) bool { return said.isFailing() && usual.isSound() }); b.carried && b.Failed >= leastFailures {
		return charge{addr, snapshot.Failing, b}
	}
	if b := ask(func(said, usual *testimony) bool { return said.isHanging() && usual.isSound() }); b.carried && b.Waiting >= leastTicks {
		return charge{addr, snapshot.Unanswering, b}
	}
	if b := ask(isSlower); b.carried && b.Latency.total() >= leastSlowCalls {
		return charge{addr, snapshot.Slow, b}
	}
	return charge{}
}

// judge returns the evidence against those of the siblings that stand out. How many may be suspect is the catalog's rule.
//
// It first finds the instances that look bad by themselves, and then compares those with the rest. It does so caller
// by caller, or one whose own calls are slow or fail would accuse whichever instances it had called last.
func (s *siblings) judge(service string) (found []catalog.Evidence) {
	rest, calledBy := maps.Clone(s.Rest), map[uint64]map[netip.AddrPort]bool{}
	var charged []netip.AddrPort
	for addr, statements := range s.Doubtful {
		looksBad := chargeAgainst(addr, statements, func(uint64) testimony { return testimony{Succeeded: 1} }).suspicion != 0
		if looksBad {
			charged = append(charged, addr)
		}
		for _, said := range statements {
			if !looksBad {
				rest.add(said.Caller, said.testimony)
			} else if calledBy[said.Caller] == nil {
				calledBy[said.Caller] = map[netip.AddrPort]bool{addr: true}
			} else {
				calledBy[said.Caller][addr] = true
			}
		}
	}
	var all testimony
	for _, said := range rest {
		all.merge(&said)
	}
	if all.Succeeded < leastSiblingCalls || !all.isSound() {
		return nil
	}
	usual := func(caller uint64) testimony {
		if said, compared := rest[caller]; compared || len(calledBy[caller]) > 1 {
			return said
		}
		return all // it has called no other instance
	}
	var charges []charge
	for _, addr := range charged {
		c := chargeAgainst(addr, s.Doubtful[addr], usual)
		if c.suspicion != 0 && (c.suspicion != snapshot.Slow || c.began-c.age >= leastSlowTime && all.Latency.total() >= leastSiblingCalls) {
			charges = append(charges, c)
		}
	}
	slices.SortFunc(charges, func(a, b charge) int { return cmp.Or(cmp.Compare(b.Failed, a.Failed), a.addr.Compare(b.addr)) })
	for _, c := range charges {
		found = append(found, catalog.Evidence{Cluster: service, Endpoint: c.addr, Suspicion: c.suspicion, Age: c.age})
	}
	return found
}

func isSlower(said, usual *testimony) bool {
	quick, _ := said.Latency.bucketAt(0.25)
	_, most := usual.Latency.bucketAt(0.9)
	return usual.Succeeded > 0 && quick >= max(slowFloor, slowFactor*most)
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
func vote(statements []statement, accuses func(*statement) bool) (b ballot) {
	slices.SortFunc(statements, func(x, y statement) int { return cmp.Compare(x.Newest, y.Newest) })
	accusing := map[uint64]bool{}
	var defences []time.Duration
	var accusers int
	for _, said := range statements {
		accusation := accuses(&said)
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

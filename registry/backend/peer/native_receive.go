package peer

import (
	"net/netip"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

func (c *Cluster) takePush(request push, origin registry.Origin) pushReply {
	reply := pushReply{Node: c.id}
	c.absorbAll(request.Offers, origin)
	answered := map[registry.Key]bool{} // a small request must not be able to ask for one large record many times
	for _, theirs := range request.Beats {
		if answered[theirs.Key] {
			continue
		}
		answered[theirs.Key] = true
		c.takeBeat(theirs, origin)
		if c.index.sum(theirs.Key) != theirs.Sum {
			reply.Want = append(reply.Want, theirs.Key)
			reply.Offers = append(reply.Offers, c.offerOf(theirs.Key))
		} else if theirs.Age > justNow {
			if ours := c.Registry.State(theirs.Key); !ours.Assumed && ours.Ago < theirs.Age-justNow {
				reply.Fresher = append(reply.Fresher, beat{theirs.summary, ageOf(ours.Liveness)})
			}
		}
	}
	reply.Clock = c.Registry.ReadClock()
	return reply
}

// justNow is the age up to which a peer's heartbeat is taken as this node's own, which an etcd fleet then shares.
const justNow = 2 * linger

// takeBeat renews a lease as of the time that a peer gives.
func (c *Cluster) takeBeat(theirs beat, origin registry.Origin) {
	switch {
	case theirs.Assumed:
	case theirs.Age <= justNow:
		c.Registry.Renew(theirs.Key, origin)
	default:
		c.Registry.RenewedElsewhere(theirs.Key, theirs.Age, origin)
	}
}

func (c *Cluster) compare(request comparison, _ registry.Origin) comparisonReply {
	reply := comparisonReply{Serving: c.Gate.Ready() && c.Registry.Len() > 0}
	if len(request.Buckets) == 0 {
		reply.Totals = new(c.index.allTotals())[:]
		reply.Decisions = new(c.Registry.Decisions().Sum())
		return reply
	}
	// What is left in ours after this is the keys that differ, each once.
	ours := c.index.within(request.Buckets)
	for _, theirs := range request.Have {
		if sum, known := ours[theirs.Key]; !known {
			ours[theirs.Key] = 0
		} else if sum == theirs.Sum {
			delete(ours, theirs.Key)
		}
	}
	for key := range ours {
		reply.Offers = append(reply.Offers, c.offerOf(key))
	}
	return reply
}

func (c *Cluster) absorbAll(offers []offer, origin registry.Origin) {
	for _, o := range offers {
		err := codec.CheckRecord(o.Record)
		if err == nil {
			err = c.absorb(registry.State{Record: o.Record, Liveness: o.liveness(o.Record)}, origin)
		}
		c.refusals.Note(o.Record.Key, origin, err)
	}
}

// absorb merges what a peer knows of an instance. A lease that nobody has heard within its duration starts here only
// while this node is starting, so a dead instance is not handed back and forth.
func (c *Cluster) absorb(theirs registry.State, origin registry.Origin) error {
	if theirs.Registration.Instance != nil && isLocal(theirs.Registration.From) && !isLocal(origin.Addr) {
		theirs.Registration.From = origin.Addr // the peer's loopback is not this node's
	}
	if ours := c.Registry.State(theirs.Key); ours.Lapsed && !theirs.Lapsed && (theirs.Assumed || theirs.Overdue()) {
		lapsedHere := ours.Registered() && !theirs.Registration.Version.After(ours.Registration.Version)
		// The peer serves it, from its store or under self-preservation, so a first copy without it would be partial.
		theirs.Assumed, theirs.Lapsed = true, lapsedHere || theirs.Overdue() && c.Gate.Ready()
	}
	return c.Registry.Adopt(theirs, origin)
}

// lapseIfStale ends an assumed lease that a serving peer does not hold, once it is overdue. It most likely ended
// while this node was stopped. A younger one may be a write that the peer never got.
func (c *Cluster) lapseIfStale(key registry.Key, origin registry.Origin) {
	if ours := c.Registry.State(key); ours.Assumed && ours.Overdue() {
		c.Registry.Lapse(key, origin)
	}
}

func isLocal(ip string) bool {
	parsed, err := netip.ParseAddr(ip)
	return err != nil || parsed.Unmap().IsLoopback()
}

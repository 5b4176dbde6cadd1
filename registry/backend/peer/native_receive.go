package peer

import (
	"net/netip"
	"time"

	"go.uber.org/zap"

	"github.com/rollcall-mesh/rollcall/registry"
)

func (c *Cluster) takePush(request push, origin registry.Origin) pushReply {
	reply := pushReply{Node: c.id}
	c.absorbAll(request.Offers, origin)
	for _, theirs := range request.Beats {
		c.heard(theirs.Key, theirs.leaseAge, origin)
		if c.index.sum(theirs.Key) != theirs.Sum {
			reply.Want = append(reply.Want, theirs.Key)
			reply.Offers = append(reply.Offers, c.offerOf(theirs.Key, nil))
		} else if theirs.Age > justNow {
			if ours := c.ageOf(theirs.Key); !ours.Restored && ours.Age < theirs.Age-justNow {
				reply.Fresher = append(reply.Fresher, beat{theirs.summary, ours})
			}
		}
	}
	return reply
}

func (c *Cluster) compare(request comparison, _ registry.Origin) comparisonReply {
	reply := comparisonReply{Vouches: c.Gate.Ready() && c.Registry.Len() > 0}
	if len(request.Buckets) == 0 {
		reply.Totals = new(c.index.allTotals())[:]
		return reply
	}
	ours := c.index.within(request.Buckets)
	for _, theirs := range request.Have {
		if ours[theirs.Key] != theirs.Sum {
			reply.Offers = append(reply.Offers, c.offerOf(theirs.Key, nil))
		}
		delete(ours, theirs.Key)
	}
	for key := range ours {
		reply.Offers = append(reply.Offers, c.offerOf(key, nil))
	}
	return reply
}

func (c *Cluster) absorbAll(offers []offer, origin registry.Origin) {
	logged := false
	for _, o := range offers {
		if err := o.check(); err == nil {
			c.absorb(o, origin)
		} else if !logged {
			logged = true
			c.log.Warn("ignoring a peer's record", zap.String("from", origin.Addr), zap.String("app", o.Record.App), zap.Error(err))
		}
	}
}

// absorb merges a peer's record. Only a lease that is being renewed somewhere starts here, so a dead instance
// is not handed back and forth.
func (c *Cluster) absorb(o offer, origin registry.Origin) {
	record, own := o.Record, c.Registry.Record(o.Record.Key)
	if !record.Live() {
		c.Registry.Apply(registry.Record{Key: record.Key, Cancelled: record.Cancelled}, origin)
		return
	}
	if isLocal(record.Registration.From) && !isLocal(origin.Addr) {
		record.Registration.From = origin.Addr // the peer's loopback is not this node's
	}
	duration := registry.TimingOf(record.Registration.Instance).Duration
	evicted := own.Expired.After(own.Cancelled) && own.Expired.After(record.Registration.Version)
	switch {
	case own.Live():
		c.Registry.Adopt(c.keepOverride(own, record), lapsed.Age, origin)
		if c.Registry.Get(record.Key) != nil {
			c.heard(record.Key, o.leaseAge, origin)
		}
	case !c.Gate.Ready() && o.leaseAge != lapsed && (o.Restored || o.Age >= duration) && !evicted:
		// The peer serves it, from its store or under self-preservation, so a view without it would be partial.
		c.Registry.Apply(record, origin)
		if c.Registry.Get(record.Key) != nil {
			c.restored.mark(record.Key, o.Age)
		}
	case evicted && (o.Restored || o.Age > duration-min(duration/4, time.Second)):
		// Nothing shows that the eviction was wrong: the peer is about to do the same.
	default:
		if evicted && own.Registration.Version.After(record.Registration.Version) && record.Registration.Version.After(own.Cancelled) {
			// The later registration went with the eviction, and the instance lives on under the earlier one.
			record.Registration.Version = registry.Version{Time: own.Registration.Version.Time + 1, Node: c.id}
		}
		c.Registry.Adopt(record, max(o.Age, 0), origin)
		if o.Restored && c.Registry.Get(record.Key) != nil {
			c.restored.mark(record.Key, o.Age)
		}
	}
}

// keepOverride carries a drain over a peer's wrong eviction. A live record's Expired marks the end of an earlier
// lease, and erases that lease's override. But this node may know that the lease never ended.
func (c *Cluster) keepOverride(own, theirs registry.Record) registry.Record {
	set := own.Override.Version
	if own.Override.Status == "" || !theirs.Expired.After(set) || theirs.Cancelled.After(set) || theirs.Override.Version.After(set) {
		return theirs
	}
	if c.outlived(own, theirs) {
		// Just after the eviction, so that any later change by an operator still wins.
		theirs.Override = registry.Override{Version: registry.Version{Time: theirs.Expired.Time + 1, Node: set.Node}, Status: own.Override.Status}
	}
	return theirs
}

// outlived reports whether this node had a heartbeat that the peer missed before it evicted the lease.
func (c *Cluster) outlived(own, theirs registry.Record) bool {
	ours, duration := c.ageOf(own.Key), registry.TimingOf(own.Registration.Instance).Duration
	evictedAt := theirs.Expired.At()
	// After a stop that outlasted the lease, a heartbeat may well be its successor's.
	lapsedInStop := c.restored.startedAt.After(evictedAt) && c.Downtime >= duration
	return !ours.Restored && !lapsedInStop && time.Now().Add(-ours.Age).After(evictedAt.Add(2*justNow-duration))
}

func isLocal(ip string) bool {
	parsed, err := netip.ParseAddr(ip)
	return err != nil || parsed.Unmap().IsLoopback()
}

package peer

import (
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// restoredLeases are the leases that came from a store or a list, and have not been renewed since. The registry gives
// each a full duration in case it is alive, but peers must not take that for a heartbeat.
type restoredLeases struct {
	startedAt time.Time

	mu sync.Mutex
	// renewedBy is the latest time at which each can have been renewed.
	renewedBy map[registry.Key]time.Time
}

// mark notes that a lease has gone at least a given time without a heartbeat.
func (r *restoredLeases) mark(key registry.Key, age time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.renewedBy[key] = time.Now().Add(-age)
}

func (r *restoredLeases) forget(key registry.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.renewedBy, key)
}

func (r *restoredLeases) age(key registry.Key) (age time.Duration, restored bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	renewed, restored := r.renewedBy[key]
	return time.Since(renewed), restored
}

// leaseAge is what a node knows of a lease's last renewal.
type leaseAge struct {
	Age time.Duration `json:"age,omitempty"`
	// Restored says that Age is only a lower bound.
	Restored bool `json:"restored,omitempty"`
}

// lapsed is the age of a lease that a node does not hold. It starts no lease elsewhere, and renews none.
var lapsed = leaseAge{Age: 100 * 365 * 24 * time.Hour}

func (c *Cluster) ageOf(key registry.Key) leaseAge {
	lease, live := c.Registry.Lease(key)
	if !live {
		return lapsed
	}
	if age, restored := c.restored.age(key); restored {
		return leaseAge{Age: age, Restored: true}
	}
	// Peers went on listening while this node was frozen, so for them that time counts.
	return leaseAge{Age: lease.RenewedAgo + lease.Frozen}
}

// justNow is the age up to which a peer's heartbeat is taken as this node's own, which an etcd fleet then shares.
const justNow = 2 * linger

// heard renews a lease as of the time that a peer gives.
func (c *Cluster) heard(key registry.Key, theirs leaseAge, origin registry.Origin) {
	switch {
	case theirs.Restored:
	case theirs.Age <= justNow:
		c.Registry.Renew(key, origin)
	default:
		c.Registry.RenewedElsewhere(key, theirs.Age)
		if lease, live := c.Registry.Lease(key); live && theirs.Age <= lease.RenewedAgo {
			c.restored.forget(key)
		}
	}
}

// dropIfStale ends a restored lease that a serving peer does not hold, if it would have run out during the stop.
// It most likely ended then, and its tombstone may be gone. A younger one may be a write that the peer never got.
func (c *Cluster) dropIfStale(key registry.Key, origin registry.Origin) {
	age, restored := c.restored.age(key)
	if record := c.Registry.Record(key); restored && record.Live() && age >= registry.TimingOf(record.Registration.Instance).Duration {
		c.Registry.Apply(registry.Record{Key: key, Expired: c.versionAfter(record)}, origin)
	}
}

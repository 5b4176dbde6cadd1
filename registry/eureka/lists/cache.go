// Package lists keeps the replies to Eureka's list routes ready: the full list, the delta and their hash.
// A Cache can be fed any stream of entries, and what it is fed is visible to the next read.
package lists

import (
	"cmp"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// Cache is safe for concurrent use. Its writes encode nothing, so they may be made under the registry's lock.
type Cache struct {
	// StandsFor, if set before any use, names the service whose instances an instance replaces in every region.
	StandsFor func(registry.Key) (service string, found bool)

	mu      sync.Mutex
	live    pagedList
	changes changeLog
	counts  map[registry.Status]int
	version int64

	byVIP, bySecureVIP appIndex
	// byID is nil until an instance is looked up by id alone, which few clients do. It would be a twentieth of the heap.
	byID appIndex

	full, delta *Reply // nil after a change

	observers []*func(codec.Item)
	journal   *journal
}

// New returns an empty cache.
func New() *Cache {
	return &Cache{
		counts: map[registry.Status]int{},
		// py-eureka-client skips a delta with the version and hash of its last, so versions must not repeat after a restart.
		version: 2 + rand.Int64N(1<<29),
		byVIP:   appIndex{}, bySecureVIP: appIndex{},
	}
}

// Put adds or replaces an instance, and lists it in deltas.
func (c *Cache) Put(entry *registry.Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	action := codec.Added
	if c.put(entry) {
		action = codec.Modified // eureka-js-client ignores ADDED for an instance that it has
	}
	c.changes.add(entry, action)
}

// Preload adds an instance that every client has had for a whole Retention, so deltas leave it out.
func (c *Cache) Preload(entry *registry.Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.put(entry)
}

// Remove drops the instance with this entry's key, if there is one, and lists the entry in deltas as deleted.
func (c *Cache) Remove(entry *registry.Entry) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if old := c.live.remove(place{Key: entry.Key}); old != nil {
		c.count(old, -1)
	}
	c.changes.add(entry, codec.Deleted)
	c.changed(codec.Item{Entry: entry, Action: codec.Deleted})
}

func (c *Cache) put(entry *registry.Entry) (replaced bool) {
	old := c.live.put(codec.Item{Entry: entry})
	c.count(entry, +1)
	if old != nil {
		c.count(old, -1)
	}
	c.changed(codec.Item{Entry: entry})
	return old != nil
}

func (c *Cache) changed(item codec.Item) {
	c.version++
	c.full, c.delta = nil, nil
	for _, observe := range c.observers {
		(*observe)(item)
	}
}

func (c *Cache) count(entry *registry.Entry, by int) {
	c.counts[entry.Status] += by
	if c.byID != nil {
		c.byID.add(entry.ID, entry.App, by)
	}
	for vip := range vipsIn(entry.VIPAddress) {
		c.byVIP.add(vip, entry.App, by)
	}
	for vip := range vipsIn(entry.SecureVIPAddress) {
		c.bySecureVIP.add(vip, entry.App, by)
	}
}

// Withheld notes that a client was refused a read. Deltas then keep what they hold for another Retention,
// since that client has not had its chance to see it.
func (c *Cache) Withheld() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.changes.keepUntil = time.Now().Add(Retention)
}

// Full lists every instance.
func (c *Cache) Full() *Reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.fullLocked()
}

func (c *Cache) fullLocked() *Reply {
	if now := time.Now(); !c.full.freshAt(now) {
		c.full = newReply(codec.Header{Version: 1, Hash: Hash(c.counts)}, c.live.freeze(now), now)
	}
	return c.full
}

// Delta lists the latest state of each instance that changed within Retention, under the hash of the full list.
func (c *Cache) Delta() *Reply {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.deltaLocked()
}

func (c *Cache) deltaLocked() *Reply {
	if now := time.Now(); !c.delta.freshAt(now) {
		c.changes.prune(now, math.MaxInt)
		c.delta = newReply(codec.Header{Version: c.version, Hash: Hash(c.counts)}, c.changes.items.freeze(now), now)
	}
	return c.delta
}

// Hash is Eureka's apps__hashcode, such as "DOWN_1_UP_12_". Java's DiscoveryClient works out the same for its copy
// after each delta, and fetches in full if the two differ.
func Hash(counts map[registry.Status]int) string {
	hash := ""
	for _, status := range slices.SortedFunc(maps.Keys(counts), cmp.Compare) {
		if counts[status] > 0 {
			hash += string(status) + "_" + strconv.Itoa(counts[status]) + "_"
		}
	}
	return hash
}

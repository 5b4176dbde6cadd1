package lists

import (
	"slices"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/codec"
)

// Part is a cache whose instances go into a Union.
type Part struct {
	*Cache
	// Includes, if set, chooses its apps.
	Includes func(app string) bool
}

// Union lists the instances of several caches as one, with a delta and a hash of its own. Of two instances with one
// key, it lists the earlier part's. See also Cache.StandsFor.
//
// Lock order: a part's lock, Union.mu, the lock of the union's own cache.
type Union struct {
	*Cache
	stops []func()

	mu sync.Mutex
	// held has each part's instances, since asking one part under another's lock could deadlock.
	held []map[registry.Key]*registry.Entry
	// replaced has the services that an instance stands for.
	replaced  map[string]bool
	standsFor func(registry.Key) (string, bool)
}

// NewUnion follows its parts until Close. Its deltas start with every instance, as after a restart: see Cache.Follow.
func NewUnion(own *Cache, others ...Part) *Union {
	u := &Union{Cache: New(), replaced: map[string]bool{}, standsFor: own.StandsFor}
	parts := append([]Part{{Cache: own}}, others...)
	for range parts {
		u.held = append(u.held, map[registry.Key]*registry.Entry{})
	}
	for i, part := range parts {
		u.follow(i, part)
	}
	return u
}

// follow takes in a part's present instances outside its lock, where a large one would hold up writes.
func (u *Union) follow(index int, part Part) {
	// changed has the keys whose state in the first pages is out of date. It is nil once those have been read.
	changed := map[registry.Key]bool{}
	offer := func(item codec.Item, first bool) {
		if part.Includes != nil && !part.Includes(item.App) {
			return
		}
		u.mu.Lock()
		defer u.mu.Unlock()
		if first && changed[item.Key] {
			return
		}
		if !first && changed != nil {
			changed[item.Key] = true
		}
		u.take(index, item)
	}
	pages, stop := part.observe(func(item codec.Item) { offer(item, false) })
	for _, page := range pages {
		for _, item := range page.items {
			offer(item, true)
		}
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	changed, u.stops = nil, append(u.stops, stop)
}

// Close stops following the parts.
func (u *Union) Close() {
	for _, stop := range u.stops {
		stop()
	}
}

func (u *Union) take(part int, item codec.Item) {
	if item.Action == codec.Deleted {
		delete(u.held[part], item.Key)
	} else {
		u.held[part][item.Key] = item.Entry
	}
	// A change that alters nothing is passed on too, since its part wants it in deltas.
	if shown := u.choose(item.Key); shown == nil {
		u.Remove(item.Entry)
	} else if shown == item.Entry || shown != u.Get(item.Key) {
		u.Put(shown)
	}
	if present := item.Action != codec.Deleted; part == 0 && u.standsFor != nil {
		if service, found := u.standsFor(item.Key); found && u.replaced[service] != present {
			u.replaced[service] = present
			u.relist(service)
		}
	}
}

func (u *Union) choose(key registry.Key) *registry.Entry {
	isReplaced := func(service string) bool { return u.replaced[service] }
	for part, held := range u.held {
		if entry := held[key]; entry != nil && (part == 0 || !slices.ContainsFunc(entry.Services, isReplaced)) {
			return entry
		}
	}
	return nil
}

// relist hides or shows the other parts' instances of a service.
func (u *Union) relist(service string) {
	for _, held := range u.held[1:] {
		for key, entry := range held {
			if !slices.Contains(entry.Services, service) {
				continue
			}
			if shown := u.choose(key); shown == nil {
				u.Remove(entry)
			} else {
				u.Put(shown)
			}
		}
	}
}

// observe returns the present instances, and calls changed for each later change, under the cache's lock.
func (c *Cache) observe(changed func(codec.Item)) (present []*frozenPage, stop func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.observers = append(c.observers, &changed)
	return c.live.freeze(time.Now()), func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.observers = slices.DeleteFunc(c.observers, func(other *func(codec.Item)) bool { return other == &changed })
	}
}

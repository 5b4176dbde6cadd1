package peer

import (
	"maps"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// sentDrains are the instances that a Java peer was lately sent with an override.
//
// Such a registration can cross Java's own removal of that override, and then sets it there again for good.
// That is likely, since Java answers heartbeats 404 after a removal. So for a while, whatever becomes of the
// override here is sent to that peer, even if it came from there.
type sentDrains struct {
	mu       sync.Mutex
	at       map[registry.Key]time.Time
	prunedAt time.Time
}

func (s *sentDrains) add(key registry.Key) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.prunedAt) > javaLag {
		s.prunedAt = time.Now()
		maps.DeleteFunc(s.at, func(_ registry.Key, at time.Time) bool { return time.Since(at) > javaLag })
	}
	s.at[key] = time.Now()
}

func (s *sentDrains) has(key registry.Key) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.at[key]) <= javaLag
}

// entryToSend returns the instance for a task. One that is noted is read again, so that no change slips between.
func (l *link) entryToSend(t task) *registry.Entry {
	entry := l.Registry.Registered(t.key)
	if entry == nil || entry.Override == "" || t.what&sendRegistration == 0 {
		return entry
	}
	l.sentDrains.add(t.key)
	return l.Registry.Registered(t.key)
}

// uncross follows a change of override that came from elsewhere.
func (c *Cluster) uncross(key registry.Key) {
	for _, l := range c.links {
		if l.sentDrains.has(key) {
			l.enqueue(task{key: key, what: sendOverride})
		}
	}
}

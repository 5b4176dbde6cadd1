package etcd

import (
	"maps"
	"sync"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// row is an instance's key in etcd, as of the latest revision that this node has seen. The zero row is no key.
type row struct {
	stored
	revision int64
}

// rows is this node's copy of the instances in etcd. Only loading and watching change it.
type rows struct {
	mu       sync.Mutex
	byKey    map[registry.Key]row
	byDigest map[digest]registry.Key
	// ended says when each row that is not live was first seen.
	ended map[registry.Key]time.Time
}

func newRows() *rows {
	return &rows{byKey: map[registry.Key]row{}, byDigest: map[digest]registry.Key{}, ended: map[registry.Key]time.Time{}}
}

func (r *rows) get(key registry.Key) row {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byKey[key]
}

func (r *rows) all() map[registry.Key]row {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.byKey)
}

func (r *rows) find(d digest) (registry.Key, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key, found := r.byDigest[d]
	return key, found
}

func (r *rows) put(key registry.Key, next row) {
	r.mu.Lock()
	defer r.mu.Unlock()
	previous, known := r.byKey[key]
	if !known {
		r.byDigest[digestOf(key)] = key
	}
	r.byKey[key] = next
	if next.live() {
		delete(r.ended, key)
	} else if previous.revision != next.revision {
		r.ended[key] = time.Now()
	}
}

func (r *rows) remove(key registry.Key) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byKey, key)
	delete(r.byDigest, digestOf(key))
	delete(r.ended, key)
}

func (r *rows) isEnded(key registry.Key) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, ended := r.ended[key]
	return ended
}

// endedBefore returns the rows that are not live, and were first seen so before a time.
func (r *rows) endedBefore(cutoff time.Time) map[registry.Key]row {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := map[registry.Key]row{}
	for key, since := range r.ended {
		if since.Before(cutoff) {
			old[key] = r.byKey[key]
		}
	}
	return old
}

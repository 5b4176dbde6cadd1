package lists

import (
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
)

// Follow feeds the cache from a registry for as long as that lives.
//
// servedUntil is when this node last served before it restarted, if what it restores is all that it knew then.
// Deltas hold what changed in the Retention before that, however long the node was down. With the zero time they
// hold every instance. A client's copy then contains the whole registry, so an instance whose end it missed shows
// in the hash, and that client alone fetches in full.
func (c *Cache) Follow(source *registry.Registry, servedUntil time.Time) {
	seenByAll := servedUntil.Add(-Retention)
	restore := func(entry *registry.Entry) {
		seen := entry.UpdatedAt.Before(seenByAll)
		if seen || hasChanged(entry) {
			c.Preload(entry)
		}
		if !seen {
			c.Put(entry)
		}
	}
	source.Follow(func(entries []*registry.Entry) {
		for _, entry := range entries {
			restore(entry)
		}
	}, func(event registry.Event) {
		restored := event.Origin.Source == registry.FromStore && event.Before == nil
		switch {
		case !event.ChangesRecord() || event.Kind == registry.Reconciled:
		case event.After != nil && restored:
			restore(event.After)
		case event.After != nil:
			c.Put(event.After)
		case event.Before != nil:
			c.Remove(event.Before)
		case restored && !endOf(event).Before(seenByAll):
			if ended := event.Entry(source.Naming()); ended != nil {
				c.Remove(ended)
			}
		}
	})
	// A client that comes from a member which was cut off may hold any list. With every instance in the delta its copy
	// contains this node's, so anything more shows in the hash.
	source.ObservePartitions(func(entries []*registry.Entry) {
		for _, entry := range entries {
			c.Put(entry)
		}
	})
}

// endOf is when a restored record was cancelled, or when its lease ran out.
func endOf(event registry.Event) time.Time {
	if !event.Registered() {
		return event.Latest().At()
	}
	return event.At.Add(registry.TimingOf(event.Registration.Instance).Duration - event.Ago)
}

// hasChanged reports whether clients may hold an earlier state of the lease, so that a delta must call it modified.
func hasChanged(entry *registry.Entry) bool {
	return entry.UpdatedAt.After(entry.RegisteredAt) || !entry.UpAt.IsZero() && entry.UpAt.Before(entry.RegisteredAt)
}

package registry

import (
	"maps"
	"slices"
	"time"
)

// The listing is what readers see: the leases and the imported instances, with one entry for each key and each
// process. A registration hides an imported instance with its key, and its imported twins. It then has their
// labels, and is in service only while they are too.

// Get returns the listed instance that has a key, or that stands for the imported one with it. It may return nil.
func (r *Registry) Get(key Key) *Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	if entry := r.listed(key); entry != nil {
		return entry
	}
	if twins := r.twinsUnder(key); len(twins) > 0 {
		return r.listed(twins[0])
	}
	return nil
}

// Listed counts the listed instances.
func (r *Registry) Listed() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.listedCount
}

// Entries returns every listed instance, in no order.
func (r *Registry) Entries() []*Entry {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.entriesLocked()
}

// Follow calls start with every listed entry, then follow with each later event, in order, until stop is called.
// Both run under the registry's lock, which is what makes a write visible to the next read:
// they must be quick, and must not call the registry. start may be nil.
func (r *Registry) Follow(start func([]*Entry), follow func(Event)) (stop func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if start != nil {
		start(r.entriesLocked())
	}
	return subscribe(r, &r.followers, &follow)
}

func (r *Registry) entriesLocked() []*Entry {
	entries := r.registrations()
	if len(r.shown) > 0 {
		entries = slices.DeleteFunc(entries, func(entry *Entry) bool { return r.shown[entry.Key] != nil })
	}
	for _, entry := range r.shown {
		entries = append(entries, entry)
	}
	return entries
}

func (r *Registry) listed(key Key) *Entry {
	if entry := r.shown[key]; entry != nil {
		return entry
	}
	return r.registered(key)
}

// resolve works out what should be listed under a key.
func (r *Registry) resolve(key Key) *Entry {
	if own := r.registered(key); own != nil {
		for _, i := range r.importedTwins(own) {
			own = own.joined(r.overridden(i))
		}
		return own
	}
	if i := r.imports[key]; i != nil && len(r.twinsOf(i.entry)) == 0 {
		return r.overridden(i)
	}
	return nil
}

// joined is a registration with what its imported twin adds. Its own metadata wins.
func (e *Entry) joined(twin *Entry) *Entry {
	both := *e
	both.Metadata = twin.Metadata.With(maps.Collect(e.Metadata.All))
	if e.Status == Up && twin.Status != Up {
		both.Status, both.Override, both.Overridden = twin.Status, twin.Override, twin.Overridden
	}
	return &both
}

// overridden is an imported instance with the override that an operator has set here, if any.
func (r *Registry) overridden(i *imported) *Entry {
	override := r.recordLocked(i.entry.Key).Override
	if override.Status == "" || i.departedAt != nil {
		return i.entry
	}
	entry := *i.entry
	entry.Status, entry.Override, entry.Overridden = shownStatus(entry.Instance.Status, override.Status), override.Status, new(override)
	return &entry
}

// list brings the listing up to date with a record's event.
func (r *Registry) list(event Event) {
	if r.twins.leases != nil {
		r.twins.moveLease(event.Before, event.After)
	}
	if len(r.imports) == 0 && len(r.twins.imports) == 0 {
		r.announce(event)
		return
	}
	r.relist(slices.Concat([]Key{event.Key}, r.twinsUnder(event.Key), r.twinsOf(event.Before)), event.Origin, &event)
	r.forgetDeparted(event.Before)
	r.forgetDeparted(event.After)
}

// relist announces what has changed under some keys. Removals come last, so that a process that changes keys is
// listed throughout. cause is nil unless the first key's record has changed.
func (r *Registry) relist(keys []Key, origin Origin, cause *Event) {
	var removals []Event
	for n, key := range keys {
		if slices.Contains(keys[:n], key) {
			continue
		}
		before, after := r.listed(key), r.resolve(key)
		caused := n == 0 && cause != nil
		if caused && r.shown[key] == nil {
			before = cause.Before
		}
		if after == nil || after == r.registered(key) {
			delete(r.shown, key)
		} else {
			r.shown[key] = after
		}
		var event Event
		switch {
		case caused && (cause.Before != nil || cause.After != nil || after == nil):
			event = *cause
			event.Before, event.After = before, after
		case alike(before, after):
			continue
		default:
			event = listingEvent(before, after, origin)
		}
		if after == nil {
			removals = append(removals, event)
		} else {
			r.announce(event)
		}
	}
	for _, event := range removals {
		r.announce(event)
	}
}

func alike(a, b *Entry) bool {
	return a == b || a != nil && b != nil && a.Instance == b.Instance && a.Status == b.Status && a.Override == b.Override && a.Metadata == b.Metadata
}

// listingEvent describes a change to the listing that no lease's event does.
func listingEvent(before, after *Entry, origin Origin) Event {
	event, entry := Event{At: time.Now(), Kind: Registered, Origin: origin, Before: before, After: after}, after
	switch {
	case after == nil:
		event.Kind, entry = Cancelled, before
	case before == nil || before.Override == after.Override:
	case after.Override != "":
		event.Kind = Overridden
	default:
		event.Kind = OverrideRemoved
	}
	event.Record = Record{Key: entry.Key, Registration: Registration{Instance: entry.Instance}, Override: Override{Status: entry.Override}}
	if entry.Overridden != nil {
		event.Override = *entry.Overridden
	}
	return event
}

func (r *Registry) announce(event Event) {
	if event.Before != nil {
		r.listedCount--
	}
	if event.After != nil {
		r.listedCount++
	}
	for _, follow := range r.followers {
		(*follow)(event)
	}
}

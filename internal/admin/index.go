package admin

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/rollcall-mesh/rollcall/registry"
)

// index holds the instances by app, so that a list neither holds the registry's lock nor sorts what has not changed.
type index struct {
	mu   sync.Mutex
	apps map[string]*indexedApp
	// silent counts the entries whose heartbeats are overdue.
	silent int
}

type indexedApp struct {
	byID map[string]*registry.Entry
	// roster is nil from a change until the next read.
	roster *roster
}

// roster is one app at one moment. Each part is worked out when it is first needed.
type roster struct {
	app string
	// entries are sorted by id.
	entries  func() []*registry.Entry
	services func() []string
	// overridden are the entries that have an override.
	overridden func() []*registry.Entry
	// texts has what a search looks at in each entry, in lower case.
	texts func() []string
}

// put takes a nil entry for an instance that is gone.
func (x *index) put(key registry.Key, entry *registry.Entry) {
	x.mu.Lock()
	defer x.mu.Unlock()
	app := x.apps[key.App]
	if app == nil {
		app = &indexedApp{byID: map[string]*registry.Entry{}}
		x.apps[key.App] = app
	}
	app.roster = nil
	if before := app.byID[key.ID]; before != nil && before.Silent {
		x.silent--
	}
	if entry != nil && entry.Silent {
		x.silent++
	}
	if entry != nil {
		app.byID[key.ID] = entry
	} else if delete(app.byID, key.ID); len(app.byID) == 0 {
		delete(x.apps, key.App)
	}
}

func (x *index) countSilent() int {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.silent
}

// rosters yields the apps in order, and lets changes in between one and the next.
func (x *index) rosters(yield func(*roster) bool) {
	x.mu.Lock()
	names := slices.Collect(maps.Keys(x.apps))
	x.mu.Unlock()
	slices.Sort(names)
	for _, name := range names {
		if roster := x.roster(name); roster != nil && !yield(roster) {
			return
		}
	}
}

func (x *index) roster(name string) *roster {
	x.mu.Lock()
	defer x.mu.Unlock()
	app := x.apps[name]
	if app == nil {
		return nil
	}
	if app.roster == nil {
		app.roster = newRoster(name, slices.Collect(maps.Values(app.byID)))
	}
	return app.roster
}

func newRoster(app string, entries []*registry.Entry) *roster {
	r := &roster{app: app, entries: sync.OnceValue(func() []*registry.Entry {
		slices.SortFunc(entries, func(a, b *registry.Entry) int { return strings.Compare(a.ID, b.ID) })
		return entries
	})}
	r.services = sync.OnceValue(func() []string {
		names := map[string]bool{}
		for _, e := range r.entries() {
			for _, name := range e.Services {
				names[name] = true
			}
		}
		return slices.Collect(maps.Keys(names))
	})
	r.overridden = sync.OnceValue(func() (overridden []*registry.Entry) {
		for _, e := range r.entries() {
			if e.Overridden != nil {
				overridden = append(overridden, e)
			}
		}
		return overridden
	})
	r.texts = sync.OnceValue(func() []string {
		texts := make([]string, len(entries))
		for i, e := range r.entries() {
			fields := append([]string{e.String(), hostPort(e.IPAddr, portOf(e.Instance)), hostPort(e.HostName, portOf(e.Instance)), e.Zone()}, e.Services...)
			texts[i] = strings.ToLower(strings.Join(fields, "\n"))
		}
		return texts
	})
	return r
}

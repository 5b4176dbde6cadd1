package admin

import (
	"cmp"
	"slices"
	"time"
	"unique"

	"github.com/rollcall-mesh/rollcall/registry"
)

// Lapsed is an override, usually a drain, that has outlasted its instance's lease. It applies again if the instance
// registers by Until.
type Lapsed struct {
	// Event is the setting of it.
	Event
	Override registry.Status `json:"override"`
	Until    time.Time       `json:"until"`
}

// overrideNote recalls from a record who set an override and when. The journal knows that only if this run of this
// node saw it happen. instance may be nil.
func (a *API) overrideNote(key registry.Key, instance *registry.Instance, override registry.Override) *note {
	what := happening{kind: string(registry.Overridden), status: override.Status, source: cmp.Or(override.By.Source, "unknown"), by: override.By.Actor}
	if override.Status == registry.OutOfService {
		what.kind = drained
	}
	n := &note{at: override.Version.At().UnixMicro(), key: key, what: unique.Make(what), from: override.By.Addr}
	a.locate(n, instance)
	return n
}

// locate is for an instance that may have no lease, or may never have registered.
func (a *API) locate(n *note, instance *registry.Instance) {
	if n.services = []string{}; instance != nil {
		n.ip, n.port, n.services = instance.IPAddr, portOf(instance), a.opts.Registry.Naming().Services(instance)
	}
}

func (a *API) lapsedNote(l registry.LapsedOverride) *note {
	return a.overrideNote(l.Key, l.Instance, l.Override)
}

func (a *API) describeLapsed(l registry.LapsedOverride) Lapsed {
	return Lapsed{a.lapsedNote(l).event(), l.Override.Status, l.Until}
}

// listLapsed returns those whose setting matches.
func (a *API) listLapsed(matches func(*note) bool) (list []Lapsed) {
	for _, l := range a.opts.Registry.LapsedOverrides() {
		if matches(a.lapsedNote(l)) {
			list = append(list, a.describeLapsed(l))
		}
	}
	return list
}

// latestEvents is the journal's, with the setting of each override in force that the journal lacks.
func (a *API) latestEvents(limit int, matches func(*note) bool) Events {
	page := a.events.read(0, limit, matches)
	listed := map[registry.Key]bool{}
	for _, e := range page.Events {
		listed[e.Key] = listed[e.Key] || e.Kind == drained || e.Kind == string(registry.Overridden)
	}
	add := func(n *note) {
		if !listed[n.key] && matches(n) {
			page.Events = append(page.Events, n.event())
		}
	}
	for roster := range a.index.rosters {
		for _, e := range roster.overridden() {
			add(a.overrideNote(e.Key, e.Instance, *e.Overridden))
		}
	}
	for _, l := range a.opts.Registry.LapsedOverrides() {
		add(a.lapsedNote(l))
	}
	slices.SortStableFunc(page.Events, func(a, b Event) int { return a.At.Compare(b.At) })
	page.Events = page.Events[max(len(page.Events)-limit, 0):]
	return page
}

// eventsAbout returns an instance's latest events.
func (a *API) eventsAbout(key registry.Key, limit int) []Event {
	return a.latestEvents(limit, func(n *note) bool { return n.key == key }).Events
}

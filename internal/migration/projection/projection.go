// Package projection shows Eureka clients a registry in which some services are each replaced by one instance.
package projection

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rollcall-mesh/rollcall/registry"
	"github.com/rollcall-mesh/rollcall/registry/eureka/lists"
)

// RemindInterval is how often Remind must be called for deltas to hold the aliases at all times.
const RemindInterval = lists.Retention / 3

// Projection is what one view lists. It keeps its own lists, and so its own deltas and hash.
// One goroutine at a time may call its methods.
type Projection struct {
	Lists *lists.Cache

	source *registry.Registry
	stop   func()
	// shown and retired are by service. shown changes only under the registry's lock, where the feed reads it.
	shown, retired map[string]Alias
}

// New follows a registry until Close. It starts as if Show had been called, for clients that may have seen any
// other state of these services. servedUntil is as for lists.Cache.Follow.
func New(source *registry.Registry, servedUntil time.Time, shown, retired map[string]Alias) *Projection {
	p := &Projection{Lists: lists.New(), source: source, shown: shown, retired: map[string]Alias{}}
	p.Lists.StandsFor = func(key registry.Key) (string, bool) { return strings.CutPrefix(key.ID, aliasPrefix) }
	maps.Copy(p.retired, retired)
	seenByAll := servedUntil.Add(-lists.Retention)
	stopFeed := source.Follow(func(entries []*registry.Entry) {
		for _, entry := range entries {
			switch {
			case servesAny(entry, shown) || servesAny(entry, retired):
				p.announce(entry)
			case isAlias(entry):
			case entry.UpdatedAt.Before(seenByAll):
				p.Lists.Preload(entry)
			default:
				p.Lists.Put(entry)
			}
		}
	}, p.follow)
	stopPartitions := source.ObservePartitions(func(entries []*registry.Entry) {
		for _, entry := range entries {
			p.follow(registry.Event{After: entry})
		}
	})
	p.stop = func() {
		stopFeed()
		stopPartitions()
	}
	p.Remind()
	return p
}

// Close stops following the registry.
func (p *Projection) Close() { p.stop() }

func (p *Projection) follow(event registry.Event) {
	switch {
	case !event.ChangesRecord() || event.Kind == registry.Reconciled:
	case event.After != nil && p.project(event.After) != nil:
		p.announce(event.After)
	case event.Before != nil && p.project(event.Before) != nil:
		p.Lists.Remove(event.Before)
	}
}

// Show replaces the aliases, by service, and keeps that map. retired adds to those that clients may have but must drop.
func (p *Projection) Show(shown, retired map[string]Alias) {
	if !maps.EqualFunc(p.shown, shown, Alias.equal) {
		p.replace(shown)
	}
	for service, alias := range retired {
		if p.retired[service].key() != alias.key() {
			p.retired[service] = alias
			p.remindGone(alias)
		}
	}
}

// replace adds an alias before the instances that it stands for go, and removes it after they are back, so that no
// read finds neither.
func (p *Projection) replace(shown map[string]Alias) {
	previous, changed := p.shown, map[string]Alias{}
	for service, alias := range shown {
		if !previous[service].equal(alias) {
			p.Lists.Put(alias.entry(time.Now()))
		}
		if previous[service].key() != alias.key() {
			changed[service] = alias
		}
	}
	for service, old := range previous {
		if _, stays := shown[service]; !stays {
			changed[service] = old
		}
	}
	p.reproject(shown, changed)
	for _, old := range previous {
		p.remindGone(old)
	}
}

// reproject follows the registry for an instant, to see its entries with no event in between.
func (p *Projection) reproject(shown, changed map[string]Alias) {
	p.source.Follow(func(entries []*registry.Entry) {
		p.shown = shown
		for _, entry := range entries {
			if servesAny(entry, changed) {
				p.announce(entry)
			}
		}
	}, func(registry.Event) {})()
}

// Remind puts each alias in deltas again, as present or as deleted. Eureka's hash only counts instances, so it
// cannot tell an alias from a service's only instance. With this, a client that comes from another node, from
// another URL or from a long absence gets a hash that differs, and fetches in full.
func (p *Projection) Remind() {
	for _, alias := range p.shown {
		p.Lists.Put(alias.entry(time.Now()))
	}
	for _, alias := range p.retired {
		p.remindGone(alias)
	}
}

// remindGone lists an alias as deleted, unless it is shown.
func (p *Projection) remindGone(alias Alias) {
	if alias.key() != p.shown[alias.Service].key() {
		p.Lists.Remove(alias.entry(time.Now()))
	}
}

func (p *Projection) announce(entry *registry.Entry) {
	if projected := p.project(entry); projected != nil {
		p.Lists.Put(projected)
	} else if !isAlias(entry) {
		p.Lists.Remove(entry)
	}
}

// project returns an instance as the view lists it, or nil. One that callers may also find by another VIP, by its
// secure VIP or by an app that has no alias stays, without the VIPs that aliases have taken over.
func (p *Projection) project(entry *registry.Entry) *registry.Entry {
	if isAlias(entry) {
		return nil
	}
	if !servesAny(entry, p.shown) {
		return entry
	}
	allMoved, appHasAlias := true, false
	for _, service := range entry.Services {
		alias, moved := p.shown[service]
		allMoved, appHasAlias = allMoved && moved, appHasAlias || alias.App == entry.App
	}
	if allMoved && appHasAlias && !entry.SecurePort.Enabled {
		return nil
	}
	projected, instance := *entry, *entry.Instance
	instance.VIPAddress = strings.Join(slices.DeleteFunc(strings.Split(entry.VIPAddress, ","), func(vip string) bool {
		_, moved := p.shown[leadsTo(vip, entry, p.source.Naming())]
		return moved
	}), ",")
	projected.Instance = &instance
	return &projected
}

func isAlias(entry *registry.Entry) bool { return strings.HasPrefix(entry.ID, aliasPrefix) }

func servesAny(entry *registry.Entry, aliases map[string]Alias) bool {
	return slices.ContainsFunc(entry.Services, func(service string) bool {
		_, found := aliases[service]
		return found
	})
}

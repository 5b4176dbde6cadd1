package spring

import (
	"cmp"
	"slices"
)

// legacyLoader ranks documents as Spring Boot did before 2.4. It takes profiles one at a time from a queue, which
// the documents that it loads may add to. A document ranks by the profile that loaded it, wherever it stands.
type legacyLoader struct {
	stage
	queue []queuedProfile
	done  []string
	// defaults count as active while no profile is.
	defaults []string
	// activated is set by the first spring.profiles.active. Later ones are ignored.
	activated bool
	// order lists profiles by when they first loaded a document. loaded has those documents, and the later wins.
	order  []string
	loaded map[string][]*layer
}

// queuedProfile with no name stands for the documents that have no profile.
type queuedProfile struct {
	name      string
	isDefault bool
}

func queued(names []string, isDefault bool) []queuedProfile {
	var profiles []queuedProfile
	for _, name := range keepFirst(names) {
		profiles = append(profiles, queuedProfile{name, isDefault})
	}
	return profiles
}

// loadLegacy takes the default profiles, if another loader has already chosen them.
func (s stage) loadLegacy(defaults []string) (outcome, error) {
	l := legacyLoader{stage: s, defaults: defaults, loaded: map[string][]*layer{}}
	if err := l.fillQueue(); err != nil {
		return outcome{}, err
	}
	var profiles []string
	for len(l.queue) > 0 {
		next := l.queue[0]
		if l.queue = l.queue[1:]; next.name != "" && !next.isDefault {
			l.profiles, profiles = append(l.profiles, next.name), append(profiles, next.name)
		}
		if err := l.loadProfile(next.name); err != nil {
			return outcome{}, err
		}
		if l.done = append(l.done, next.name); len(l.done)+len(l.queue) > maxProfiles {
			return outcome{}, errTooManyProfiles
		}
	}
	// Conditions that no one profile stands for, such as "!prod", are tried last, and rank the other way round.
	found := setOf(l.applied())
	rest := slices.DeleteFunc(reversed(l.layers), func(c *layer) bool { return c.fileProfile != "" || found[c] || !c.matches(l.isActive) })
	l.store("", slices.Concat(l.loaded[""], rest))
	return outcome{l.applied(), keepFirst(profiles)}, nil
}

func (l *legacyLoader) fillQueue() error {
	active, err := l.env.profileList(activeKey, l.given[activeKey])
	if err != nil {
		return err
	}
	included, err := l.env.profileList(includeKey, l.given[includeKey])
	if err != nil {
		return err
	}
	defaults, err := l.env.profileList(defaultKey, cmp.Or(l.given[defaultKey], "default"))
	if l.defaults == nil {
		l.defaults = defaults
	}
	named := setOf(slices.Concat(active, included))
	others := slices.DeleteFunc(slices.Clone(l.profiles), func(profile string) bool { return named[profile] })
	l.queue = slices.Concat([]queuedProfile{{}}, queued(others, false), queued(included, false), queued(active, false))
	if len(l.queue) == 1 {
		l.queue = append(l.queue, queued(defaults, true)...)
	}
	l.profiles, l.activated = slices.Concat(l.profiles, active), active != nil
	return err
}

func (l *legacyLoader) isActive(profile string) bool {
	return slices.Contains(l.profiles, profile) || len(l.profiles) == 0 && slices.Contains(l.defaults, profile)
}

// loadProfile loads a profile's own files, and the documents that name it in the files that are already open.
func (l *legacyLoader) loadProfile(profile string) error {
	open := keepLast(l.done)
	// place orders the documents of one rank. The lower wins, and is read first.
	place := func(c *layer) int {
		switch {
		case c.fileProfile == profile && c.condition == "":
			return 0
		case c.fileProfile == profile && !slices.Contains(l.done, profile):
			return 1
		case c.fileProfile == "":
			return 2 + len(l.done)
		}
		return 2 + slices.Index(open, c.fileProfile)
	}
	var matched []*layer
	for _, c := range l.layers {
		isOpen := c.fileProfile == profile || slices.Contains(l.done, c.fileProfile)
		namesProfile := slices.ContainsFunc(c.expressions, func(e expression) bool { return len(e) == 1 && e[0] == profile })
		if (c.fileProfile == profile && c.condition == "" || isOpen && namesProfile) && c.matches(l.isActive) {
			matched = append(matched, c)
		}
	}
	strongestFirst := func(a, b *layer) int {
		return cmp.Or(cmp.Compare(b.fileRank, a.fileRank), cmp.Compare(place(a), place(b)))
	}
	for _, c := range slices.SortedStableFunc(slices.Values(matched), strongestFirst) {
		if err := l.enqueue(c); err != nil {
			return err
		}
	}
	slices.SortStableFunc(matched, func(a, b *layer) int { return strongestFirst(b, a) })
	// A profile can come up twice, and what it loads then ranks below what it had.
	l.store(profile, keepFirst(slices.Concat(matched, l.loaded[profile])))
	return nil
}

// enqueue queues the profiles that a document activates, last, and those that it includes, first.
func (l *legacyLoader) enqueue(c *layer) error {
	if !l.activated {
		active, err := l.env.profileList(activeKey, c.settings[activeKey])
		if err != nil {
			return err
		}
		if l.activated = active != nil; l.activated {
			l.queue = append(slices.DeleteFunc(l.queue, func(p queuedProfile) bool { return p.isDefault }), queued(active, false)...)
		}
	}
	included, err := l.env.profileList(includeKey, c.settings[includeKey])
	included = slices.DeleteFunc(included, func(profile string) bool { return slices.Contains(l.done, profile) })
	if l.queue = append(queued(included, false), l.queue...); len(l.queue) > maxProfiles {
		return errTooManyProfiles
	}
	return err
}

func (l *legacyLoader) store(profile string, layers []*layer) {
	if len(l.loaded[profile]) == 0 && len(layers) > 0 {
		l.order = append(l.order, profile)
	}
	l.loaded[profile] = layers
}

func (l *legacyLoader) applied() []*layer {
	var layers []*layer
	for _, profile := range l.order {
		layers = append(layers, l.loaded[profile]...)
	}
	return keepLast(layers)
}

package spring

import (
	"cmp"
	"maps"
	"slices"
)

// loadConfigData ranks documents as Spring Boot does since 2.4. The documents that always apply choose the profiles.
// Each profile's files then beat the others, and within a file the later document wins, whatever its condition.
func (s stage) loadConfigData() (outcome, error) {
	general := slices.DeleteFunc(slices.Clone(s.layers), (*layer).conditional)
	settings := settingsOf(general, s.given)
	profiles, err := s.activeProfiles(general, settings)
	accepted := profiles
	if err == nil && profiles == nil {
		accepted, err = s.expandedDefaults(settings)
	}
	if err != nil {
		return outcome{}, err
	}
	rank := map[string]int{"": 0}
	for i, profile := range accepted {
		rank[profile] = i + 1
	}
	var applied []*layer
	for _, l := range s.layers {
		if _, loaded := rank[l.fileProfile]; loaded && l.matches(func(profile string) bool { return rank[profile] > 0 }) {
			applied = append(applied, l)
		}
	}
	slices.SortStableFunc(applied, func(a, b *layer) int { return cmp.Compare(rank[a.fileProfile], rank[b.fileProfile]) })
	return outcome{applied, profiles}, nil
}

// activeProfiles returns those that any document includes, and then those of the strongest spring.profiles.active.
func (s stage) activeProfiles(general []*layer, settings map[string]string) ([]string, error) {
	includes := []string{s.given[includeKey]}
	for _, l := range slices.Backward(general) {
		includes = append(includes, l.settings[includeKey])
	}
	included, err := s.env.profileList(includeKey, includes...)
	if err != nil {
		return nil, err
	}
	active, err := s.env.profileList(activeKey, settings[activeKey])
	if err != nil {
		return nil, err
	}
	// The stage before has its way with the order, unless it activated just what it was told to.
	if s.given[activeKey] == "" || !maps.Equal(setOf(s.profiles), setOf(active)) {
		active = slices.Concat(s.profiles, active)
	}
	return s.expandGroups(append(included, active...), settings)
}

func (s stage) expandedDefaults(settings map[string]string) ([]string, error) {
	defaults, err := s.env.profileList(defaultKey, cmp.Or(settings[defaultKey], "default"))
	if err != nil {
		return nil, err
	}
	return s.expandGroups(defaults, settings)
}

// expandGroups follows each profile with the members of the group of that name.
func (s stage) expandGroups(profiles []string, settings map[string]string) ([]string, error) {
	var expanded []string
	for pending := reversed(profiles); len(pending) > 0; {
		profile := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; slices.Contains(expanded, profile) {
			continue
		}
		if expanded = append(expanded, profile); len(expanded) > maxProfiles {
			return nil, errTooManyProfiles
		}
		members, err := s.env.profileList(groupKey+profile, settings[Relax(groupKey+profile)])
		if err != nil {
			return nil, err
		}
		pending = append(pending, reversed(members)...)
	}
	return expanded, nil
}

package spring

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// maxProfiles bounds the profiles that one application activates.
const maxProfiles = 200

var errTooManyProfiles = fmt.Errorf("over %d profiles are activated", maxProfiles)

// outcome is what loading some files gives.
type outcome struct {
	// layers apply, and the later wins.
	layers []*layer
	// profiles are active, and the later wins. Default profiles are not among them.
	profiles []string
}

// stage is the loading of the bootstrap files, or of the others.
type stage struct {
	env    *Environment
	layers []*layer
	// given holds the keys that choose profiles and come from outside these files: arguments, or the stage before.
	given map[string]string
	// profiles are already active.
	profiles []string
}

// settingsOf merges the keys that choose profiles. Those that are given beat the layers'.
func settingsOf(layers []*layer, given map[string]string) map[string]string {
	settings := map[string]string{}
	for _, l := range layers {
		maps.Copy(settings, l.settings)
	}
	maps.Copy(settings, given)
	return settings
}

// start loads the files as an application does: the bootstrap files first, and then the others, which all beat them.
func (e *Environment) start(layers []*layer, arguments map[string]string, legacy bool) (outcome, error) {
	split := 0
	for split < len(layers) && layers[split].bootstrap {
		split++
	}
	load := stage.loadConfigData
	switch {
	case legacy:
		load = func(s stage) (outcome, error) { return s.loadLegacy(nil) }
	case split > 0:
		load = stage.loadBothWays
	}
	first, err := load(stage{env: e, layers: layers[:split], given: arguments})
	if err != nil {
		return outcome{}, err
	}
	second := stage{env: e, layers: layers[split:], given: settingsOf(first.layers, arguments)}
	if !legacy && split > 0 {
		second.profiles = first.profiles
	}
	last, err := load(second)
	return outcome{slices.Concat(first.layers, last.layers), last.profiles}, err
}

// loadBothWays is what Spring Cloud does since 2020.0 if there are bootstrap files: its copy of the old loader runs
// after Spring Boot's, and adds what that one left out, at the lowest rank.
func (s stage) loadBothWays() (outcome, error) {
	current, err := s.loadConfigData()
	if err != nil {
		return outcome{}, err
	}
	s.given, s.profiles = settingsOf(current.layers, s.given), current.profiles
	defaults, err := s.expandedDefaults(s.given)
	if err != nil {
		return outcome{}, err
	}
	old, err := s.loadLegacy(defaults)
	return outcome{keepLast(slices.Concat(old.layers, current.layers)), old.profiles}, err
}

// chooseProfiles starts the application with the profiles asked for, or else with those that its files suggest.
func (e *Environment) chooseProfiles(layers []*layer, asked []string, legacy bool) (outcome, error) {
	arguments := map[string]string{}
	for name, value := range e.variables {
		if strings.HasPrefix(name, "SPRING_PROFILES_") {
			arguments[strings.ToLower(strings.ReplaceAll(name, "_", "."))] = value
		}
	}
	for name, value := range e.variables {
		if key := Relax(name); strings.HasPrefix(key, "spring.profiles.") {
			arguments[key] = value
		}
	}
	if len(asked) > 0 {
		arguments[activeKey] = strings.Join(asked, ",")
	}
	chosen, err := e.start(layers, arguments, legacy)
	if asked != nil {
		return chosen, err
	}
	var ofFiles []string
	for _, l := range layers {
		if l.fileProfile != "" {
			ofFiles = append(ofFiles, l.fileProfile)
		}
	}
	switch ofFiles = keepFirst(ofFiles); {
	case len(ofFiles) == 1 && !slices.ContainsFunc(chosen.layers, func(l *layer) bool { return l.fileProfile != "" }):
		// Whoever names the file of just one profile means that profile.
		arguments[activeKey] = ofFiles[0]
		return e.start(layers, arguments, legacy)
	case len(ofFiles) > 1 && err == nil && settingsOf(chosen.layers, arguments)[activeKey] == "":
		return outcome{}, errors.New("the files are for several profiles; choose with --profile")
	}
	return chosen, err
}

// findUnknown notes the profiles that were asked for and that no file mentions.
func (e *Environment) findUnknown(layers []*layer, asked []string) {
	for _, profile := range asked {
		if !slices.ContainsFunc(layers, func(l *layer) bool {
			return l.fileProfile == profile || l.settings[Relax(groupKey+profile)] != "" || slices.Contains(slices.Concat(l.expressions...), profile)
		}) {
			e.Unknown = append(e.Unknown, Printable(profile))
		}
	}
}

func (e *Environment) listInactive(layers []*layer, chosen outcome) {
	applied, active := setOf(chosen.layers), setOf(chosen.profiles)
	for _, l := range layers {
		switch {
		case applied[l]:
		case l.platform != "":
			e.Inactive = append(e.Inactive, Inactive{"cloud platform " + Printable(l.platform), l.properties})
		case l.fileProfile != "" && !active[l.fileProfile]:
			e.Inactive = append(e.Inactive, Inactive{"profile " + Printable(l.fileProfile), l.properties})
		default:
			e.Inactive = append(e.Inactive, Inactive{"profile " + Printable(cmp.Or(l.condition, l.fileProfile)), l.properties})
		}
	}
}

func setOf[T comparable](items []T) map[T]bool {
	set := make(map[T]bool, len(items))
	for _, item := range items {
		set[item] = true
	}
	return set
}

// keepFirst drops each item that has come before.
func keepFirst[T comparable](items []T) []T {
	var kept []T
	seen := map[T]bool{}
	for _, item := range items {
		if !seen[item] {
			seen[item], kept = true, append(kept, item)
		}
	}
	return kept
}

// keepLast drops each item that comes again.
func keepLast[T comparable](items []T) []T { return reversed(keepFirst(reversed(items))) }

func reversed[T any](items []T) []T {
	items = slices.Clone(items)
	slices.Reverse(items)
	return items
}

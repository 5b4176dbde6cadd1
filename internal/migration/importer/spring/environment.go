package spring

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Options stand in for what an application is started with.
type Options struct {
	// Profiles replace spring.profiles.active. If nil, the file of one profile stands for that profile.
	Profiles []string
	// Overrides beat the files' keys, as arguments do, and fill placeholders.
	Overrides map[string]string
	// Release decides how files rank.
	Release Release
	// Variables only fill placeholders.
	Variables map[string]string
}

// Environment is what an application would see.
type Environment struct {
	// Properties are in order of precedence: of two with one key, the later wins.
	Properties []Property
	Inactive   []Inactive
	Profiles   []string
	// Unknown lists the profiles that were asked for and that no file mentions.
	Unknown []string
	// LoneFeignTimeout says whether Feign uses a read timeout that has no connect timeout beside it, or the reverse.
	LoneFeignTimeout Answer

	// alternative is what Spring Boot before 2.4 would see, if the release is not known.
	alternative               *Environment
	variables, exact, relaxed map[string]string
	expanded                  int
}

// Inactive is a document that does not apply.
type Inactive struct {
	// Condition says when it would, as in "profile prod".
	Condition  string
	Properties []Property
}

// Load reads files, of which later ones win unless Spring ranks them by their names.
func Load(files []File, options Options) (*Environment, error) {
	var r reader
	for _, file := range files {
		if err := r.read(file); err != nil {
			return nil, err
		}
	}
	if r.keys == 0 {
		return nil, errors.New("the input holds no keys")
	}
	r.startDocument("--set")
	for _, key := range slices.Sorted(maps.Keys(options.Overrides)) {
		r.add(key, options.Overrides[key], 0)
	}
	documents := r.finish()
	overrides := documents[len(documents)-1].properties
	layers, err := newLayers(documents[:len(documents)-1], options.Release)
	if err != nil {
		return nil, err
	}
	release := options.Release.narrowedBy(layers)
	e, err := newEnvironment(layers, overrides, options, release.legacy == Yes)
	if err == nil && release.legacy == Unknown {
		e.alternative, err = newEnvironment(layers, overrides, options, true)
	}
	if err != nil {
		return nil, err
	}
	e.LoneFeignTimeout = release.loneTimeout
	return e, nil
}

func newEnvironment(layers []*layer, overrides []Property, options Options, legacy bool) (*Environment, error) {
	e := &Environment{variables: map[string]string{}}
	maps.Copy(e.variables, options.Variables)
	maps.Copy(e.variables, options.Overrides)
	// The documents that always apply fill the placeholders that choose the others.
	applied := slices.DeleteFunc(slices.Clone(layers), (*layer).conditional)
	e.use(applied, overrides)
	e.findUnknown(layers, options.Profiles)
	if len(applied) < len(layers) {
		chosen, err := e.chooseProfiles(layers, options.Profiles, legacy)
		if err != nil {
			return nil, err
		}
		applied = chosen.layers
		for _, profile := range chosen.profiles {
			e.Profiles = append(e.Profiles, Printable(profile))
		}
		e.listInactive(layers, chosen)
		e.use(applied, overrides)
	}
	return e, nil
}

// use takes layers in which the later wins.
func (e *Environment) use(layers []*layer, overrides []Property) {
	e.Properties = nil
	for _, l := range layers {
		e.Properties = append(e.Properties, l.properties...)
	}
	e.Properties = append(e.Properties, overrides...)
	e.exact, e.relaxed = make(map[string]string, len(e.Properties)), make(map[string]string, len(e.Properties))
	for _, property := range e.Properties {
		e.exact[property.Key], e.relaxed[Relax(property.Key)] = property.Value, property.Value
	}
}

// Disputed returns a key whose value depends on the release, if the release is not known. Only keys that matter count.
func (e *Environment) Disputed(matters func(key string) bool) (key string, found bool) {
	other := e.alternative
	if other == nil || slices.Equal(e.Properties, other.Properties) {
		return "", false
	}
	for _, property := range slices.Concat(e.Properties, other.Properties) {
		if matters(property.Key) && e.valueOf(property.Key) != other.valueOf(property.Key) {
			return Printable(property.Key), true
		}
	}
	return "", false
}

func (e *Environment) valueOf(key string) string {
	value, _ := e.Resolve(e.relaxed[Relax(key)]) // whoever reads the key reports its error
	return value.Text
}

// profileList resolves a list of profiles. Which documents apply cannot be left open, so a missing value is an error.
func (e *Environment) profileList(key string, texts ...string) ([]string, error) {
	value, err := e.Resolve(strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), ","))
	if err == nil && value.Missing != nil {
		err = fmt.Errorf("%s has no value; give it with --set", Placeholders(value.Missing))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w, or choose with --profile", Printable(key), err)
	}
	return Split(value.Text), nil
}

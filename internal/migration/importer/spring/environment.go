package spring

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// Options stand in for what an application is started with.
type Options struct {
	// Profiles replace spring.profiles.active.
	Profiles []string
	// Overrides beat the files' keys, as arguments do, and fill placeholders.
	Overrides map[string]string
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
	var layers []*layer
	for _, d := range documents[:len(documents)-1] {
		layers = append(layers, newLayer(d))
	}
	slices.SortStableFunc(layers, func(a, b *layer) int { return cmp.Compare(a.fileRank, b.fileRank) })

	e := &Environment{variables: map[string]string{}}
	maps.Copy(e.variables, options.Variables)
	maps.Copy(e.variables, options.Overrides)
	// The documents that always apply decide which of the others do.
	e.use(slices.DeleteFunc(slices.Clone(layers), (*layer).conditional), overrides)
	active, err := e.chooseProfiles(layers, options.Profiles)
	if err != nil {
		return nil, err
	}
	var applied []*layer
	for _, l := range layers {
		unmet, err := l.activate(active)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", l.file, err)
		} else if unmet != "" {
			e.Inactive = append(e.Inactive, Inactive{unmet, l.properties})
		} else {
			applied = append(applied, l)
		}
	}
	slices.SortStableFunc(applied, func(a, b *layer) int { return cmp.Compare(a.profileRank, b.profileRank) })
	e.use(applied, overrides)
	return e, nil
}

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

// profileList resolves a list of profiles. Which documents apply cannot be left open, so a missing value is an error.
func (e *Environment) profileList(key, text string) ([]string, error) {
	value, err := e.Resolve(text)
	if err == nil && value.Missing != nil {
		err = fmt.Errorf("%s has no value; give it with --set", Placeholders(value.Missing))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w, or choose with --profile", Printable(key), err)
	}
	return Split(value.Text), nil
}

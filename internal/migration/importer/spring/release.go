package spring

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Release is a release of Spring Cloud, such as Hoxton.SR12 or 2025.0.1. The zero value is an unknown one.
// It is a flag's value.
type Release struct {
	name string
	// legacy is Yes up to Hoxton, the last release for Spring Boot before 2.4.
	legacy      Answer
	loneTimeout Answer
}

// Answer is a fact about a release, which may not be known.
type Answer int

// The answers.
const (
	Unknown Answer = iota
	No
	Yes
)

var (
	namedRelease    = regexp.MustCompile(`^(angel|brixton|camden|dalston|edgware|finchley|greenwich|hoxton)(?:[. -](release|sr(\d+)))?$`)
	numberedRelease = regexp.MustCompile(`^20[2-9]\d(\.\d+){0,2}$`)
)

// Set reads a release as a build file writes it, in any letter case.
func (r *Release) Set(name string) error {
	const firstHoxtonWithLoneTimeouts = 7 // it has OpenFeign 2.2.4
	name = strings.TrimSpace(name)
	switch parts := namedRelease.FindStringSubmatch(strings.ToLower(name)); {
	case numberedRelease.MatchString(name):
		*r = Release{name: name, legacy: No, loneTimeout: Yes}
	case parts == nil:
		return errors.New("it must be a Spring Cloud release, such as Greenwich, Hoxton.SR12 or 2025.0.1")
	default:
		*r = Release{name: name, legacy: Yes, loneTimeout: No}
		if update, _ := strconv.Atoi(parts[3]); parts[1] == "hoxton" && parts[2] == "" {
			r.loneTimeout = Unknown
		} else if parts[1] == "hoxton" && update >= firstHoxtonWithLoneTimeouts {
			r.loneTimeout = Yes
		}
	}
	return nil
}

func (r *Release) String() string { return r.name }

// Type names the value in a command's help.
func (*Release) Type() string { return "release" }

// newKeys start the keys that came with Spring Cloud 2020.0 or later.
var newKeys = []string{"spring.config.activate.", "spring.config.import", "spring.profiles.group.", "spring.cloud.openfeign."}

// narrowedBy fills in what the files show about an unknown release.
func (r Release) narrowedBy(layers []*layer) Release {
	if r.legacy != Unknown {
		return r
	}
	for _, l := range layers {
		for _, property := range l.properties {
			if key := Relax(property.Key); slices.ContainsFunc(newKeys, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
				return Release{legacy: No, loneTimeout: Yes}
			}
		}
		// Later releases refuse to start with this.
		if l.conditional() && l.settings[activeKey]+l.settings[includeKey] != "" {
			r.legacy = Yes
		}
	}
	return r
}

package spring

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// layer is a document with the conditions under which it applies.
type layer struct {
	*document
	// fileProfile is the prod of application-prod.yml.
	fileProfile string
	// expression is a comma list of profile expressions, given by spring.profiles if oldStyle.
	expression string
	oldStyle   bool
	platform   string
	include    string

	fileRank, profileRank int
}

var springFileName = regexp.MustCompile(`^(application|bootstrap)(?:-(.+))?\.(ya?ml|properties)$`)

func newLayer(d *document) *layer {
	l := &layer{document: d}
	if name := springFileName.FindStringSubmatch(filepath.Base(d.file)); name != nil {
		l.fileProfile = name[2]
		if name[1] == "bootstrap" {
			l.fileRank = -2
		} else if name[3] != "properties" {
			l.fileRank = -1
		}
	}
	for _, property := range d.properties {
		switch Relax(property.Key) {
		case "spring.profiles":
			l.expression, l.oldStyle = strings.TrimSpace(property.Value), true
		case "spring.config.activate.onprofile":
			l.expression = strings.TrimSpace(property.Value)
		case "spring.config.activate.oncloudplatform":
			l.platform = property.Value
		case "spring.profiles.include":
			l.include = property.Value
		}
	}
	return l
}

func (l *layer) conditional() bool { return l.fileProfile+l.expression+l.platform != "" }

var profileToken = regexp.MustCompile(`[()&|!]|[^()&|!,\s]+`)

// profiles lists those that the layer mentions.
func (l *layer) profiles() []string {
	return append(profileToken.FindAllString(l.expression, -1), l.fileProfile)
}

// profileSet gives each active profile its place, from 1. Later ones win.
type profileSet map[string]int

// activate ranks the layer, or returns the condition that is not met.
func (l *layer) activate(active profileSet) (string, error) {
	matched, err := matches(l.expression, l.oldStyle, active)
	switch {
	case err != nil:
		return "", err
	case l.fileProfile != "" && active[l.fileProfile] == 0:
		return "profile " + Printable(l.fileProfile), nil
	case !matched:
		return "profile " + Printable(l.expression), nil
	case l.platform != "":
		return "cloud platform " + Printable(l.platform), nil
	}
	l.profileRank = active[l.fileProfile]
	// Before Boot 2.4 a document ranked by its profile, wherever it stood.
	if l.oldStyle {
		for _, profile := range l.profiles() {
			l.profileRank = max(l.profileRank, active[profile])
		}
	}
	return "", nil
}

func (e *Environment) chooseProfiles(layers []*layer, asked []string) (profileSet, error) {
	mentioned, ofFiles := map[string]bool{}, map[string]bool{}
	includes := map[string][]string{}
	for _, l := range layers {
		for _, profile := range l.profiles() {
			mentioned[profile] = true
		}
		if l.fileProfile != "" {
			ofFiles[l.fileProfile] = true
		}
		if l.include != "" {
			owner := cmp.Or(l.expression, l.fileProfile)
			includes[owner] = append(includes[owner], l.include)
		}
	}
	for _, profile := range asked {
		if _, group := e.lookup("spring.profiles.group." + strings.ToLower(profile)); !mentioned[profile] && !group {
			e.Unknown = append(e.Unknown, Printable(profile))
		}
	}
	if !slices.ContainsFunc(layers, (*layer).conditional) {
		return nil, nil
	}
	if len(asked) > 0 {
		return e.activeSet(asked, includes)
	}

	text, _ := e.lookup("spring.profiles.active")
	declared, err := e.profileList("spring.profiles.active", text)
	if err == nil && declared == nil && len(ofFiles) > 1 {
		return nil, errors.New("the files are for several profiles; choose with --profile")
	}
	if declared == nil {
		declared = []string{cmp.Or(e.relaxed["spring.profiles.default"], "default")}
	}
	var active profileSet
	if err == nil {
		active, err = e.activeSet(declared, includes)
	}
	// Whoever names the file of just one profile means that profile.
	if named := slices.Collect(maps.Keys(ofFiles)); len(named) == 1 && active[named[0]] == 0 {
		return e.activeSet(named, includes)
	}
	return active, err
}

// activeSet adds what the chosen profiles include, and the members of those that are groups.
func (e *Environment) activeSet(chosen []string, includes map[string][]string) (profileSet, error) {
	always, err := e.profileList("spring.profiles.include", strings.Join(includes[""], ","))
	if err != nil {
		return nil, err
	}
	active, pending := profileSet{}, slices.Concat(always, chosen)
	e.Profiles = nil
	for slices.Reverse(pending); len(pending) > 0; {
		profile := pending[len(pending)-1]
		if pending = pending[:len(pending)-1]; active[profile] > 0 {
			continue
		}
		e.Profiles = append(e.Profiles, Printable(profile))
		active[profile] = len(e.Profiles)
		group := "spring.profiles.group." + profile
		members, err := e.profileList(group, e.relaxed[Relax(group)]+","+strings.Join(includes[profile], ","))
		if err != nil {
			return nil, err
		}
		slices.Reverse(members)
		pending = append(pending, members...)
	}
	return active, nil
}

// matches evaluates a comma list of expressions such as "prod & (eu | !us)". One must hold.
func matches(list string, oldStyle bool, active profileSet) (bool, error) {
	matched, optional := false, 0
	for _, expression := range Split(list) {
		if len(expression) > maxKeyLength {
			return false, fmt.Errorf("a profile expression is over %d bytes long", maxKeyLength)
		}
		parser := profileParser{tokens: profileToken.FindAllString(expression, -1), active: active}
		holds := parser.expression()
		if parser.broken || len(parser.tokens) > 0 {
			return false, fmt.Errorf("%q is not a profile expression", Printable(expression))
		}
		// In spring.profiles, each negated profile is a requirement.
		if oldStyle && len(profileToken.FindAllString(expression, 3)) == 2 {
			if !holds {
				return false, nil
			}
			continue
		}
		matched, optional = matched || holds, optional+1
	}
	return matched || optional == 0, nil
}

type profileParser struct {
	tokens []string
	active profileSet
	broken bool
}

func (p *profileParser) take(token string) bool {
	found := len(p.tokens) > 0 && p.tokens[0] == token
	if found {
		p.tokens = p.tokens[1:]
	}
	return found
}

// expression takes a run of & or a run of |. Spring mixes them only with parentheses.
func (p *profileParser) expression() bool {
	holds := p.operand()
	if len(p.tokens) > 0 && p.tokens[0] == "&" {
		for p.take("&") {
			holds = p.operand() && holds
		}
		return holds
	}
	for p.take("|") {
		holds = p.operand() || holds
	}
	return holds
}

func (p *profileParser) operand() bool {
	switch {
	case p.take("!"):
		return !p.operand()
	case p.take("("):
		holds := p.expression()
		p.broken = !p.take(")") || p.broken
		return holds
	case len(p.tokens) == 0 || strings.ContainsAny(p.tokens[0], "&|)"):
		p.broken = true
		return false
	}
	name := p.tokens[0]
	p.tokens = p.tokens[1:]
	return p.active[name] > 0
}

package spring

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Keys that choose profiles.
const (
	activeKey  = "spring.profiles.active"
	includeKey = "spring.profiles.include"
	defaultKey = "spring.profiles.default"
	groupKey   = "spring.profiles.group."
)

// layer is a document with the conditions under which it applies.
type layer struct {
	*document
	bootstrap bool
	// fileProfile is the prod of application-prod.yml.
	fileProfile string
	// fileRank orders the files of one profile: by whether they are in a folder named config, then by format. The higher wins.
	fileRank int
	// condition is a comma list of expressions, of which one must hold.
	condition   string
	expressions []expression
	platform    string
	// settings holds the keys that choose profiles, relaxed.
	settings map[string]string
}

var (
	springFileName = regexp.MustCompile(`^(application|bootstrap)(?:-(.+))?\.(ya?ml|properties)$`)
	formatRanks    = map[string]int{"yaml": -2, "yml": -1}
)

// newLayers puts documents in the order that they have before profiles count. The later wins.
func newLayers(documents []*document, release Release) ([]*layer, error) {
	var bootstrap, application []*layer
	for _, d := range documents {
		l, err := newLayer(d, release)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: %w", d.file, err)
		case l.bootstrap:
			bootstrap = append(bootstrap, l)
		default:
			application = append(application, l)
		}
	}
	byRank := func(a, b *layer) int { return cmp.Compare(a.fileRank, b.fileRank) }
	slices.SortStableFunc(bootstrap, byRank)
	slices.SortStableFunc(application, byRank)
	return append(bootstrap, application...), nil
}

func newLayer(d *document, release Release) (*layer, error) {
	l := &layer{document: d, settings: map[string]string{}}
	if name := springFileName.FindStringSubmatch(filepath.Base(d.file)); name != nil {
		l.bootstrap, l.fileProfile, l.fileRank = name[1] == "bootstrap", name[2], formatRanks[name[3]]
	}
	if filepath.Base(filepath.Dir(d.file)) == "config" {
		l.fileRank += len(formatRanks) + 1
	}
	for _, property := range d.properties {
		switch key := Relax(property.Key); {
		case key == "spring.profiles", key == "spring.config.activate.onprofile" && release.legacy != Yes:
			l.condition = strings.TrimSpace(property.Value)
		case key == "spring.config.activate.oncloudplatform" && release.legacy != Yes:
			l.platform = property.Value
		case strings.HasPrefix(key, "spring.profiles."):
			l.settings[key] = property.Value
		}
	}
	for _, text := range Split(l.condition) {
		parsed, err := parseExpression(text)
		if err != nil {
			return nil, err
		}
		l.expressions = append(l.expressions, parsed)
	}
	return l, nil
}

func (l *layer) conditional() bool { return l.fileProfile+l.condition+l.platform != "" }

// matches reports whether the document's own conditions hold. Its file's profile is not one of them.
func (l *layer) matches(active func(profile string) bool) bool {
	return l.platform == "" && (l.expressions == nil || slices.ContainsFunc(l.expressions, func(e expression) bool { return e.holds(active) }))
}

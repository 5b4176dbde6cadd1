package importer

import (
	"slices"
	"strings"
	"time"
)

// setting is one value in the result.
type setting struct {
	path  []string
	value any
	// from are the keys behind it. It stands as long as the first has no reason to be left.
	from []*key
}

func (s *setting) stands() bool { return len(s.from) == 0 || s.from[0].reason == "" }

func (s *setting) service() string {
	if s.path[0] == "services" {
		return s.path[1]
	}
	return everyService
}

// name is the setting's path within a service's policy.
func (s *setting) name() string {
	if s.service() != everyService {
		return strings.Join(s.path[2:], ".")
	}
	return strings.Join(s.path[1:], ".")
}

const pathSeparator = "\x00"

// set gives a setting its value, in place of any earlier one. Keys that are nil do not count.
func (im *importer) set(path []string, value any, from ...*key) {
	from = slices.DeleteFunc(slices.Clone(from), func(k *key) bool { return k == nil })
	id := strings.Join(path, pathSeparator)
	if earlier := im.byPath[id]; earlier != nil {
		skip("another key gives the same setting, and takes precedence", earlier.from...)
		earlier.value, earlier.from = value, from
		return
	}
	im.byPath[id] = &setting{path, value, from}
	im.settings = append(im.settings, im.byPath[id])
}

func (im *importer) setServer(name string, value any, from ...*key) {
	im.set(strings.Split(name, "."), value, from...)
}

func (im *importer) setPolicy(service, name string, value any, from ...*key) {
	parent := []string{"services", service}
	if service == everyService {
		parent = []string{"defaults"}
	}
	im.set(append(parent, strings.Split(name, ".")...), value, from...)
}

func (im *importer) setSpan(service, name string, k *key, unit time.Duration) {
	if span, ok := im.span(k, unit); ok {
		im.setPolicy(service, name, span, k)
	}
}

func (im *importer) setCount(service, name string, k *key) {
	if count, ok := im.count(k); ok {
		im.setPolicy(service, name, count, k)
	}
}

// settingAt returns the setting that holds a field.
func (im *importer) settingAt(path []string) *setting {
	for ; len(path) > 0; path = path[:len(path)-1] {
		if s := im.byPath[strings.Join(path, pathSeparator)]; s != nil && len(s.from) > 0 {
			return s
		}
	}
	return nil
}

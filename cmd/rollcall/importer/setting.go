package importer

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/cmd/rollcall/importer/spring"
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

// settingAt returns the setting that holds a field.
func (im *importer) settingAt(path []string) *setting {
	for ; len(path) > 0; path = path[:len(path)-1] {
		if s := im.byPath[strings.Join(path, pathSeparator)]; s != nil && len(s.from) > 0 {
			return s
		}
	}
	return nil
}

// render writes the settings that stand. It takes one service at a time, since an encoder keeps all that it has written.
func (im *importer) render() ([]byte, error) {
	sections := map[string][]*setting{}
	for _, s := range im.settings {
		if s.stands() {
			sections[s.service()] = append(sections[s.service()], s)
		}
	}
	if len(sections) == 0 {
		return []byte("{}\n"), nil
	}
	var all, repeated []byte
	for _, service := range slices.Sorted(maps.Keys(sections)) {
		text, err := encode(sections[service])
		if err != nil {
			return nil, err
		}
		all = append(all, bytes.TrimPrefix(text, repeated)...)
		if service != everyService {
			repeated = []byte("services:\n")
		}
	}
	return all, nil
}

// encode nests settings by their paths, and names the keys of each in a comment.
func encode(settings []*setting) ([]byte, error) {
	// An encoder is costly to set up, so one takes all the values.
	var plain []any
	for _, s := range settings {
		plain = append(plain, s.value)
	}
	var values yaml.Node
	if err := values.Encode(plain); err != nil {
		return nil, err
	}
	root := &yaml.Node{Kind: yaml.MappingNode}
	mappings := map[string]*yaml.Node{}
	for n, s := range settings {
		parent, last := root, len(s.path)-1
		for i, level := range s.path[:last] {
			id := strings.Join(s.path[:i+1], pathSeparator)
			if mappings[id] == nil {
				mappings[id] = &yaml.Node{Kind: yaml.MappingNode}
				parent.Content = append(parent.Content, textNode(level), mappings[id])
			}
			parent = mappings[id]
		}
		name, value := textNode(s.path[last]), values.Content[n]
		commented := name
		if !slices.ContainsFunc(value.Content, isLong) {
			commented = value
			if value.Kind != yaml.ScalarNode {
				value.Style = yaml.FlowStyle
			}
		}
		commented.LineComment = keyNames(s.from)
		parent.Content = append(parent.Content, name, value)
	}
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	if err := encoder.Encode(root); err != nil {
		return nil, err
	}
	err := encoder.Close()
	return text.Bytes(), err
}

func textNode(text string) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
}

// isLong reports whether an item reads better on a line of its own.
func isLong(item *yaml.Node) bool {
	return item.Kind != yaml.ScalarNode || strings.ContainsAny(item.Value, "/\n")
}

func keyNames(keys []*key) string {
	var names []string
	for _, k := range keys {
		names = append(names, spring.Printable(k.Key))
	}
	return strings.Join(names, ", ")
}

package importer

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rollcall-mesh/rollcall/internal/migration/importer/spring"
)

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

package snapshot

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
)

// Reachable returns what a proxy holds once it has its wildcards, the resources that it asks for by name, and all
// that those need. They are sorted by type and name.
func Reachable(view Scope, named ...Ref) []*Resource {
	pending := slices.Clone(named)
	for _, resource := range slices.Concat(view.All(Clusters), view.All(Listeners)) {
		pending = append(pending, resource.Ref)
	}
	found := map[Ref]*Resource{}
	for ; len(pending) > 0; pending = pending[1:] {
		if ref := pending[0]; found[ref] == nil {
			if resource := view.Get(ref); resource != nil {
				found[ref] = resource
				// An Envoy does not ask for the clusters that its routes name.
				if ref.Type != Routes || view.Profile().Role == Proxyless {
					pending = append(pending, resource.Needs...)
				}
			}
		}
	}
	return slices.SortedFunc(maps.Values(found), (*Resource).Compare)
}

// WriteYAML writes each resource as a document, with the field names of Envoy's own configuration.
func WriteYAML(w io.Writer, resources []*Resource) error {
	encoder := yaml.NewEncoder(w)
	encoder.SetIndent(2)
	for _, resource := range resources {
		text, err := protojson.MarshalOptions{UseProtoNames: true}.Marshal(resource.Body)
		if err != nil {
			return err
		}
		// A YAML node keeps the order of fields, which a map would lose.
		var document yaml.Node
		if err := yaml.Unmarshal(rawInJSONOnly.ReplaceAllFunc(text, escapeRune), &document); err != nil {
			return err
		}
		dropJSONStyle(&document)
		putNameFirst(document.Content[0])
		if err := encoder.Encode(&document); err != nil {
			return err
		}
	}
	if len(resources) == 0 {
		return nil // the encoder cannot close a stream that it never began
	}
	return encoder.Close()
}

// rawInJSONOnly matches the characters that YAML refuses, or takes for line breaks, unless they are escaped.
var rawInJSONOnly = regexp.MustCompile(`[\x7f-\x9f\x{2028}\x{2029}\x{fffe}\x{ffff}]`)

func escapeRune(char []byte) []byte { return fmt.Appendf(nil, `\u%04x`, bytes.Runes(char)[0]) }

// putNameFirst moves it up to the type, since a cluster declares a long field before its name.
func putNameFirst(mapping *yaml.Node) {
	const afterType = 2
	for i := afterType; i < len(mapping.Content); i += 2 {
		if fields := mapping.Content; fields[i].Value == "name" {
			mapping.Content = slices.Concat(fields[:afterType], fields[i:i+2], fields[afterType:i], fields[i+2:])
		}
	}
}

func dropJSONStyle(node *yaml.Node) {
	node.Style = 0
	for _, child := range node.Content {
		dropJSONStyle(child)
	}
}

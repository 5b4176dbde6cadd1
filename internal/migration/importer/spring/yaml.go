package spring

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// bareBuildToken is a value such as @project.version@, which is valid YAML only once Maven has replaced it.
var bareBuildToken = regexp.MustCompile(`(?m)^([ \t]*(?:-|[\w.\[\]-]+:)[ \t]+)(@[\w.-]+@[^\s']*)`)

func (r *reader) readYAML(file, text string) error {
	if strings.Contains(text, " @") {
		text = bareBuildToken.ReplaceAllString(text, "$1'$2'")
	}
	for parser := yaml.NewDecoder(strings.NewReader(text)); ; {
		var root yaml.Node
		if err := parser.Decode(&root); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return syntaxError(err)
		}
		content := root.Content[0]
		if content.Kind != yaml.MappingNode && content.Tag != "!!null" {
			return fmt.Errorf("line %d: is not YAML keys and values; a properties file's name must end in .properties", content.Line)
		}
		r.startDocument(file)
		if err := r.flattenMapping("", content, map[string]bool{}); err != nil {
			return err
		}
	}
}

func syntaxError(err error) error {
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	// The parser would quote the anchor's name, which may be a password that starts with a star.
	if strings.Contains(message, "unknown anchor") {
		message = "a value starts with * but names no anchor; put it in quotes"
	}
	if strings.Contains(message, "cannot start any token") {
		message += ", such as a tab in the indentation, or an unquoted @, % or `"
	}
	return errors.New("not valid YAML: " + message)
}

func (r *reader) flatten(key string, node *yaml.Node, line int) error {
	node = followAlias(node)
	if err := r.spend(key, node.Value, line); err != nil {
		return err
	}
	switch {
	case node.Kind == yaml.MappingNode:
		return r.flattenMapping(key, node, map[string]bool{})
	case len(node.Content) == 0:
		r.add(key, scalar(node), line)
	}
	for i, item := range node.Content {
		if err := r.flatten(key+"["+strconv.Itoa(i)+"]", item, item.Line); err != nil {
			return err
		}
	}
	return nil
}

// flattenMapping leaves out the keys in taken, which a mapping that merges this one has already given.
func (r *reader) flattenMapping(prefix string, node *yaml.Node, taken map[string]bool) error {
	var merged []*yaml.Node
	var own []string
	for pair := range slices.Chunk(node.Content, 2) {
		name, value := followAlias(pair[0]), followAlias(pair[1])
		key := name.Value
		switch {
		case taken[key]:
			if err := r.spend(key, "", name.Line); err != nil {
				return err
			}
		case name.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case name.Tag == "!!merge":
			merged = append(merged, value)
		default:
			own = append(own, key)
			if prefix != "" && !strings.HasPrefix(key, "[") {
				key = "." + key
			}
			if err := r.flatten(prefix+key, value, name.Line); err != nil {
				return err
			}
		}
	}
	for _, key := range own {
		taken[key] = true
	}
	for _, other := range merged {
		if err := r.spend("", "", other.Line); err != nil {
			return err
		}
		if other = followAlias(other); other.Kind != yaml.MappingNode {
			return fmt.Errorf("line %d: << can merge only keys and values", other.Line)
		}
		if err := r.flattenMapping(prefix, other, taken); err != nil {
			return err
		}
	}
	return nil
}

// scalar is the text that Spring makes of a value. It reads YAML 1.1, in which 010 is eight and yes is true.
func scalar(node *yaml.Node) string {
	switch node.Tag {
	case "!!null":
		return ""
	case "!!int":
		if number, err := strconv.ParseInt(strings.ReplaceAll(node.Value, "_", ""), 0, 64); err == nil {
			return strconv.FormatInt(number, 10)
		}
	case "!!bool", "!!str":
		if word := yamlBooleans[node.Value]; word != "" && node.Style == 0 {
			return word
		}
	}
	return node.Value
}

var yamlBooleans = map[string]string{
	"yes": "true", "Yes": "true", "YES": "true", "on": "true", "On": "true", "ON": "true", "True": "true", "TRUE": "true",
	"no": "false", "No": "false", "NO": "false", "off": "false", "Off": "false", "OFF": "false", "False": "false", "FALSE": "false",
}

func followAlias(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

package strict

import (
	"fmt"
	"maps"
	"reflect"
	"slices"

	"go.yaml.in/yaml/v3"
)

// Encode writes a decoded value as YAML that decodes to an equal one. Unlike the yaml tags' omitempty, it keeps an
// empty list apart from one that is not set.
func Encode(value any) []byte {
	text, _ := yaml.Marshal(quoted(plain(reflect.ValueOf(value), false))) // maps, lists and scalars cannot fail
	return text
}

// quoted puts all text in quotes. The library cannot read its own block of lines if that starts with white space.
func quoted(value any) *yaml.Node {
	node := new(yaml.Node)
	switch value := value.(type) {
	case map[string]any:
		node.Kind = yaml.MappingNode
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Content = append(node.Content, quoted(key), quoted(value[key]))
		}
	case []any:
		node.Kind = yaml.SequenceNode
		for _, item := range value {
			node.Content = append(node.Content, quoted(item))
		}
	default:
		if node.Kind, node.Value = yaml.ScalarNode, fmt.Sprint(value); reflect.TypeOf(value).Kind() == reflect.String {
			node.Style = yaml.DoubleQuotedStyle
		}
	}
	return node
}

// Secret is the value of a field with the tag secret. It may be compared, and must not be shown.
type Secret struct{ Value any }

// PlainWithSecrets returns a decoded value as maps, lists and scalars, with each secret field's value wrapped in a Secret.
func PlainWithSecrets(value any) any { return plain(reflect.ValueOf(value), true) }

func plain(value reflect.Value, wrap bool) any {
	switch kind := value.Kind(); {
	case kind == reflect.Pointer || kind == reflect.Interface:
		return plain(value.Elem(), wrap)
	case value.Type() == durationType || isText(value.Type()):
		return fmt.Sprint(value.Interface())
	case kind == reflect.Struct:
		keys := map[string]any{}
		for _, field := range Fields(value.Type()) {
			if inner := value.FieldByIndex(field.Index); !inner.IsZero() {
				keys[field.Key] = plain(inner, wrap)
				if wrap && field.Tag.Get("secret") != "" {
					keys[field.Key] = Secret{keys[field.Key]}
				}
			}
		}
		return keys
	case kind == reflect.Map:
		keys := map[string]any{}
		for key, inner := range value.Seq2() {
			keys[fmt.Sprint(key.Interface())] = plain(inner, wrap)
		}
		return keys
	case kind == reflect.Slice:
		items := make([]any, value.Len())
		for i := range items {
			items[i] = plain(value.Index(i), wrap)
		}
		return items
	default:
		return value.Interface()
	}
}

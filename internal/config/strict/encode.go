package strict

import (
	"fmt"
	"reflect"
)

// Plain returns a decoded value as maps, lists and scalars, whose YAML decodes to an equal value. Unlike the yaml
// tags' omitempty, it keeps an empty list apart from one that is not set.
func Plain(value any) any { return plain(reflect.ValueOf(value), false) }

// Secret is the value of a field with the tag secret. It may be compared, and must not be shown.
type Secret struct{ Value any }

// PlainWithSecrets is Plain with each secret field's value wrapped in a Secret.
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

package strict

import (
	"fmt"
	"reflect"
)

// Plain returns a decoded value as maps, lists and scalars, whose YAML decodes to an equal value. Unlike the yaml
// tags' omitempty, it keeps an empty list apart from one that is not set.
func Plain(value any) any { return plain(reflect.ValueOf(value)) }

func plain(value reflect.Value) any {
	switch kind := value.Kind(); {
	case kind == reflect.Pointer:
		return plain(value.Elem())
	case value.Type() == durationType || isText(value.Type()):
		return fmt.Sprint(value.Interface())
	case kind == reflect.Struct:
		keys := map[string]any{}
		for _, field := range Fields(value.Type()) {
			if inner := value.FieldByIndex(field.Index); !inner.IsZero() {
				keys[field.Key] = plain(inner)
			}
		}
		return keys
	case kind == reflect.Map:
		keys := map[string]any{}
		for key, inner := range value.Seq2() {
			keys[fmt.Sprint(key.Interface())] = plain(inner)
		}
		return keys
	case kind == reflect.Slice:
		items := make([]any, value.Len())
		for i := range items {
			items[i] = plain(value.Index(i))
		}
		return items
	default:
		return value.Interface()
	}
}

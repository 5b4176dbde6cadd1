package strict

import "reflect"

// Schema describes a type, in its plain spelling, as a JSON Schema for editors.
func Schema(t reflect.Type) map[string]any {
	s := schemaWriter{definitions: map[string]any{}}
	root := s.object(t)
	root["$schema"] = "https://json-schema.org/draft/2020-12/schema"
	root["$defs"] = s.definitions
	return root
}

type schemaWriter struct{ definitions map[string]any }

func (s schemaWriter) of(t reflect.Type, enum []string) map[string]any {
	zero := reflect.Zero(t)
	switch kind := t.Kind(); {
	case kind == reflect.Pointer:
		return s.of(t.Elem(), enum)
	case kind == reflect.Slice && !isText(t):
		return map[string]any{"type": "array", "items": s.of(t.Elem(), enum)}
	case kind == reflect.Interface:
		return map[string]any{}
	case kind == reflect.Map:
		return map[string]any{"type": "object", "additionalProperties": s.of(t.Elem(), enum)}
	case len(enum) > 0:
		return map[string]any{"enum": enum}
	case t == durationType:
		return map[string]any{"type": []string{"string", "integer"}, "pattern": `^(0|([0-9.]+(ns|us|ms|s|m|h))+)$`, "minimum": 0, "maximum": 0}
	case isText(t) || kind == reflect.String:
		return map[string]any{"type": []string{"string", "number", "boolean"}}
	case kind == reflect.Bool:
		return map[string]any{"type": "boolean"}
	case zero.CanInt():
		return map[string]any{"type": "integer"}
	case zero.CanUint():
		return map[string]any{"type": "integer", "minimum": 0}
	case zero.CanFloat():
		return map[string]any{"type": "number"}
	case t.Name() == "":
		return s.object(t)
	default:
		s.definitions[t.String()] = s.object(t)
		ref := map[string]any{"$ref": "#/$defs/" + t.String()}
		if field, found := shorthand(t); found {
			return map[string]any{"anyOf": []any{s.of(field.Type, nil), ref}}
		}
		return ref
	}
}

func (s schemaWriter) object(t reflect.Type) map[string]any {
	properties := map[string]any{}
	for _, field := range Fields(t) {
		property := s.of(field.Type, field.Enum())
		if field.Tag.Get("single") != "" { // a list that usually has one item, which needs no brackets
			property = map[string]any{"anyOf": []any{property["items"], property}}
		}
		property["description"] = field.Help()
		properties[field.Key] = property
	}
	return map[string]any{"type": "object", "properties": properties, "additionalProperties": false}
}

// Package strict reads YAML into structs, and reports each mistake with its file, line and field.
// Fields are described by tags: yaml for the key, help, and enum for a comma list of allowed values.
// A field tagged shorthand can be given alone, as a single value in place of its struct.
package strict

import (
	"reflect"
	"strings"
)

// Field is a key of a struct, perhaps by way of inlined structs.
type Field struct {
	reflect.StructField
	Key string
}

// Help describes the field to users.
func (f Field) Help() string { return f.Tag.Get("help") }

// Enum lists the allowed values, or is empty.
func (f Field) Enum() []string {
	return strings.FieldsFunc(f.Tag.Get("enum"), func(r rune) bool { return r == ',' })
}

// shorthand returns the field, if the type is a struct that has one, that a single value stands for.
func shorthand(t reflect.Type) (Field, bool) {
	if t.Kind() == reflect.Struct {
		for _, field := range Fields(t) {
			if field.Tag.Get("shorthand") != "" {
				return field, true
			}
		}
	}
	return Field{}, false
}

// Fields lists a struct type's keys in order.
func Fields(t reflect.Type) []Field {
	var fields []Field
	for field := range t.Fields() {
		key, options, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		if strings.Contains(options, "inline") {
			for _, inner := range Fields(field.Type) {
				inner.Index = append([]int{field.Index[0]}, inner.Index...)
				fields = append(fields, inner)
			}
		} else if key != "" && key != "-" {
			fields = append(fields, Field{StructField: field, Key: key})
		}
	}
	return fields
}

// Keys lists the fields' keys.
func Keys(fields []Field) []string {
	keys := make([]string, len(fields))
	for i, field := range fields {
		keys[i] = field.Key
	}
	return keys
}

package strict

import (
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Aliases may expand a file to this many values per byte, plus minBudget, and nest merges this deep.
const (
	maxExpansion  = 4
	minBudget     = 100_000
	maxMergeDepth = 20
	maxDepth      = 64
	maxProblems   = 50
)

type decoder struct {
	*Document
	problems []Problem
	budget   int
}

func (d *decoder) report(node *yaml.Node, path []string, message string) {
	if len(d.problems) < maxProblems {
		d.problems = append(d.problems, Problem{File: d.file, Line: node.Line, Field: strings.Join(path, "."), Message: message})
	}
}

// spend reports whether another value may be read.
func (d *decoder) spend(node *yaml.Node, path []string) bool {
	if d.budget--; d.budget == 0 {
		d.report(node, path, "aliases expand to too many values")
	}
	return d.budget > 0
}

func resolve(node *yaml.Node) *yaml.Node { return cmp.Or(node.Alias, node) }

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null" }

func (d *decoder) decode(node *yaml.Node, value reflect.Value, path, enum []string) {
	if node = resolve(node); !d.spend(node, path) {
		return
	}
	if node.Kind == yaml.ScalarNode {
		if field, found := shorthand(value.Type()); found {
			value = value.FieldByIndex(field.Index)
		}
	}
	switch kind := value.Kind(); {
	case isNull(node):
		// This is what a file that was cut short looks like.
		d.report(node, path, "has no value; give it one ({} or [] for none) or remove it")
	case kind == reflect.Interface:
		d.decodeAny(node, value, path)
	case kind == reflect.Pointer:
		value.Set(reflect.New(value.Type().Elem()))
		d.decode(node, value.Elem(), path, enum)
	case isText(value.Type()) || kind != reflect.Struct && kind != reflect.Map && kind != reflect.Slice:
		if node.Kind != yaml.ScalarNode {
			d.report(node, path, "must be a single value")
		} else if err := SetScalar(value, node.Value, enum); err != nil {
			d.report(node, path, err.Error())
		}
	case kind == reflect.Slice:
		d.decodeList(node, value, path, enum)
	case node.Kind != yaml.MappingNode && kind == reflect.Struct:
		d.report(node, path, `must be a set of "key: value" lines`+keysHere(Fields(value.Type())))
	case node.Kind != yaml.MappingNode:
		d.report(node, path, `must be a set of "key: value" lines`)
	case kind == reflect.Map:
		d.decodeMap(node, value, path, enum)
	default:
		d.decodeStruct(node, value, path)
	}
}

// decodeAny takes whatever JSON could hold, for a part of a file that another program judges.
func (d *decoder) decodeAny(node *yaml.Node, value reflect.Value, path []string) {
	if len(path) > maxDepth {
		d.report(node, path, "is nested too deeply")
		return
	}
	var like any = ""
	number, err := strconv.ParseFloat(node.Value, 64)
	switch tag := node.ShortTag(); {
	case node.Kind == yaml.MappingNode:
		like = map[string]any{}
	case node.Kind == yaml.SequenceNode:
		like = []any{}
	case tag == "!!bool":
		like = false
	case (tag == "!!int" || tag == "!!float") && err == nil && math.Abs(number) < 1<<53: // a larger one stays exact as text
		like = 0.0
	}
	decoded := reflect.New(reflect.TypeOf(like)).Elem()
	d.decode(node, decoded, path, nil)
	value.Set(decoded)
}

// enter extends a path, and notes where the field stands.
func (d *decoder) enter(path []string, name string, node *yaml.Node) []string {
	path = append(slices.Clip(path), name)
	d.lines[strings.Join(path, pathSeparator)] = node.Line
	return path
}

// decodeList takes a single value as a list of one.
func (d *decoder) decodeList(node *yaml.Node, value reflect.Value, path, enum []string) {
	items := node.Content
	switch node.Kind {
	case yaml.ScalarNode:
		items = []*yaml.Node{node}
	case yaml.MappingNode:
		d.report(node, path, `must be a list, each item starting with "- "`)
		return
	}
	value.Set(reflect.MakeSlice(value.Type(), len(items), len(items)))
	for i, item := range items {
		d.decode(item, value.Index(i), d.enter(path, strconv.Itoa(i), item), enum)
	}
}

func (d *decoder) decodeMap(node *yaml.Node, value reflect.Value, path, enum []string) {
	value.Set(reflect.MakeMap(value.Type()))
	for _, pair := range d.pairs(node, path, func(key string) string { return key }, 0) {
		itemPath := d.enter(path, pair.key.Value, pair.key)
		key, item := reflect.New(value.Type().Key()).Elem(), reflect.New(value.Type().Elem()).Elem()
		d.decode(pair.key, key, itemPath, nil)
		d.decode(pair.value, item, itemPath, enum)
		value.SetMapIndex(key, item)
	}
}

func (d *decoder) decodeStruct(node *yaml.Node, value reflect.Value, path []string) {
	fields := Fields(value.Type())
	for _, pair := range d.pairs(node, path, strings.ToLower, 0) {
		at := slices.IndexFunc(fields, func(field Field) bool { return strings.EqualFold(field.Key, pair.key.Value) })
		if at < 0 {
			d.report(pair.key, append(slices.Clip(path), pair.key.Value), unknownKey(pair.key.Value, fields))
			continue
		}
		field := fields[at]
		d.decode(pair.value, value.FieldByIndex(field.Index), d.enter(path, field.Key, pair.key), field.Enum())
	}
}

func unknownKey(key string, fields []Field) string {
	return "unknown key" + cmp.Or(Suggestion(key, Keys(fields)), keysHere(fields))
}

func keysHere(fields []Field) string {
	return "; the keys here are " + strings.Join(Keys(fields), ", ")
}

type pair struct{ key, value *yaml.Node }

// pairs lists a mapping's own entries, then those that "<<" merges in and that it does not set itself.
func (d *decoder) pairs(node *yaml.Node, path []string, identity func(string) string, depth int) []pair {
	var pairs []pair
	var merged []*yaml.Node
	lines := map[string]int{}
	for entry := range slices.Chunk(node.Content, 2) {
		key, value := resolve(entry[0]), entry[1]
		switch line, repeated := lines[identity(key.Value)]; {
		case !d.spend(key, path):
			return nil
		case key.ShortTag() == "!!merge" && resolve(value).Kind == yaml.SequenceNode:
			merged = append(merged, resolve(value).Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case repeated:
			d.report(key, append(slices.Clip(path), key.Value), fmt.Sprintf("is already set on line %d", line))
		default:
			lines[identity(key.Value)] = key.Line
			pairs = append(pairs, pair{key, value})
		}
	}
	for _, source := range merged {
		if resolve(source).Kind != yaml.MappingNode || depth >= maxMergeDepth {
			d.report(source, path, `"<<" must name a set of keys, and one that does not contain itself`)
			continue
		}
		for _, inherited := range d.pairs(resolve(source), path, identity, depth+1) {
			if _, set := lines[identity(inherited.key.Value)]; !set {
				lines[identity(inherited.key.Value)] = inherited.key.Line
				pairs = append(pairs, inherited)
			}
		}
	}
	return pairs
}

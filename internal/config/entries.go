package config

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/config/strict"
	"github.com/rollcall-mesh/rollcall/snapshot/policy"
)

var policySections = strict.Fields(reflect.TypeFor[policy.File]())

// entryKey names a part of the policy that belongs to one file, such as services.orders or defaults.
type entryKey struct {
	section string
	// name is in lower case. It is empty where the whole section is one entry.
	name string
}

func (k entryKey) String() string { return strings.TrimSuffix(k.section+"."+k.name, ".") }

// entries is policy taken apart. It follows policy.File by reflection, so a new section needs no code here.
type entries map[entryKey]any

func entriesOf(files ...policy.File) entries {
	all := entries{}
	for _, file := range files {
		for _, section := range policySections {
			switch value := reflect.ValueOf(file).FieldByIndex(section.Index); {
			case value.Kind() == reflect.Map:
				for name, entry := range value.Seq2() {
					all[entryKey{section.Key, strings.ToLower(name.String())}] = entry.Interface()
				}
			case !value.IsZero():
				all[entryKey{section: section.Key}] = value.Interface()
			}
		}
	}
	return all
}

// inForce returns every entry of the policy.
func (c *Config) inForce() entries { return entriesOf(append(c.files.policies(), c.moving.file())...) }

func (e entries) without(others entries) entries {
	rest := maps.Clone(e)
	maps.DeleteFunc(rest, func(key entryKey, _ any) bool { return others[key] != nil })
	return rest
}

func (e entries) sortedKeys() []entryKey {
	return slices.SortedFunc(maps.Keys(e), func(a, b entryKey) int { return strings.Compare(a.String(), b.String()) })
}

// file puts the entries together again.
func (e entries) file() (file policy.File) {
	for _, section := range policySections {
		value := reflect.ValueOf(&file).Elem().FieldByIndex(section.Index)
		for key, entry := range e {
			if key.section != section.Key {
				continue
			}
			if value.Kind() != reflect.Map {
				value.Set(reflect.ValueOf(entry))
				continue
			}
			if value.IsNil() {
				value.Set(reflect.MakeMap(value.Type()))
			}
			value.SetMapIndex(reflect.ValueOf(key.name), reflect.ValueOf(entry))
		}
	}
	return file
}

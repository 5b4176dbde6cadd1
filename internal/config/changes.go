package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/rollcall-mesh/rollcall/internal/config/strict"
)

// maxDetail is how many characters of a change's description are kept.
const maxDetail = 1000

// Change is a difference in one entry of the policy, or in one view.
type Change struct {
	// Subject is the entry's key, such as services.orders, defaults or views.canary.
	Subject string
	// Service is set if the entry is a service's.
	Service string
	// Detail lists the keys that differ, as in `timeouts.connect: "1s" -> "2s"`.
	Detail string
}

// Changes lists what differs between the policies and views of two configurations, however files divide them.
func Changes(before, after *Config) []Change {
	was, is := before.withViews(), after.withViews()
	either := maps.Clone(was)
	maps.Copy(either, is)
	var changes []Change
	for _, key := range either.sortedKeys() {
		if reflect.DeepEqual(was[key], is[key]) {
			continue
		}
		change := Change{Subject: key.String(), Detail: describe(was[key], is[key])}
		if key.section == "services" {
			change.Service = key.name
		}
		changes = append(changes, change)
	}
	return changes
}

func (c *Config) withViews() entries {
	all := c.inForce()
	for name, view := range c.Views {
		all[entryKey{"views", strings.ToLower(name)}] = view
	}
	return all
}

func describe(before, after any) string {
	was, is := leaves(before), leaves(after)
	either := maps.Clone(was)
	maps.Copy(either, is)
	var parts []string
	switch {
	case before == nil:
		parts = []string{"added"}
	case after == nil:
		parts = []string{"removed"}
	}
	for _, path := range slices.Sorted(maps.Keys(either)) {
		if was[path] != is[path] {
			parts = append(parts, fmt.Sprintf("%s: %s -> %s", path, was[path], is[path]))
		}
	}
	detail := strings.Join(parts, "; ")
	if cut := []rune(detail); len(cut) > maxDetail {
		return string(cut[:maxDetail]) + "..."
	}
	return detail
}

// leaf is one value of an entry, as JSON.
type leaf struct {
	text   string
	secret bool
}

func (l leaf) String() string {
	if l.secret {
		return "(hidden)"
	}
	return cmp.Or(l.text, "unset")
}

// leaves returns an entry's values by dotted path. A list of scalars is one value.
func leaves(entry any) map[string]leaf {
	found := map[string]leaf{}
	var visit func(path []string, value any)
	visit = func(path []string, value any) {
		keys, _ := value.(map[string]any)
		for key, inner := range keys {
			visit(append(slices.Clip(path), key), inner)
		}
		items, _ := value.([]any)
		nested := slices.ContainsFunc(items, func(item any) bool { return reflect.ValueOf(item).Kind() == reflect.Map })
		if nested {
			for i, item := range items {
				visit(append(slices.Clip(path), strconv.Itoa(i)), item)
			}
		} else if len(keys) == 0 && len(path) > 0 {
			text, _ := json.Marshal(value) // validation leaves no NaN
			_, secret := value.(strict.Secret)
			found[strings.Join(path, ".")] = leaf{string(text), secret}
		}
	}
	if entry != nil {
		visit(nil, strict.PlainWithSecrets(entry))
	}
	return found
}

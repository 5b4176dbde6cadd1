package config

import (
	"slices"
	"strings"
	"testing"
)

func TestMistakesInNamespacesAreLocated(t *testing.T) {
	var got []string
	Namespaces{
		"*":    {Names: []string{"orders"}},
		"bare": {Import: ImportAll},
		"good": {Names: []string{"Cart-*", "a_b.c"}, Publish: map[string]uint16{"A_b.c": 80}},
		"shop": {Names: []string{"a,b", "[a-z]"}, Publish: map[string]uint16{"1st": 80, "a.b": 80, "a_b": 80, "zero": 0}},
	}.Validate(func(_ string, path ...string) { got = append(got, strings.Join(path, " ")) })
	want := []string{"*", "bare names", "shop names 0", "shop names 1", "shop publish 1st", "shop publish a_b", "shop publish zero"}
	if !slices.Equal(got, want) {
		t.Errorf("mistakes at %q, want %q", got, want)
	}
}

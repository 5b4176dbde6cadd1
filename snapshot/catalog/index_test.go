package catalog

import (
	"maps"
	"slices"
	"testing"

	"github.com/rollcall-mesh/rollcall/internal/seed"
)

func TestIndexBehavesAsAMapOfSets(t *testing.T) {
	random, x, model := seed.Rand(0), index[string, int]{}, map[int]bool{}
	for range 1000 {
		if value := 1 + random.IntN(4); random.IntN(2) == 0 {
			x.add("key", value)
			model[value] = true
		} else {
			x.remove("key", value)
			delete(model, value)
		}
		got, want := slices.Sorted(x["key"].all), slices.Sorted(maps.Keys(model))
		if !slices.Equal(got, want) || x["key"].len() != len(want) || len(x) != min(len(want), 1) {
			t.Fatalf("got %v in %v, want %v", got, x, want)
		}
	}
}

package workload

import (
	"encoding/json"
	"maps"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestLabelsBehavesAsAMap(t *testing.T) {
	names := rapid.StringOfN(rapid.RuneFrom([]rune("ab\x00\"é")), 0, 2, -1)
	rapid.Check(t, func(t *rapid.T) {
		want, size, pairs := map[string]string{}, 0, [][2][]byte(nil)
		for _, name := range rapid.SliceOf(names).Draw(t, "names") {
			want[name] = rapid.String().Draw(t, "value")
			pairs = append(pairs, [2][]byte{[]byte(name), []byte(want[name])})
		}
		got, order := PackLabels(pairs), []string(nil)
		for name, value := range got.All {
			order, size = append(order, name), size+len(name)+len(value)
		}
		if !maps.Equal(maps.Collect(got.All), want) || !slices.IsSorted(order) || got.Len() != len(want) || got.Size() != size {
			t.Fatalf("packed %q, want %q", got, want)
		}
		if got != LabelsOf(want) || (got == Labels{}) != (len(want) == 0) {
			t.Fatalf("%q has two forms", want)
		}
		if name := names.Draw(t, "asked"); got.Get(name) != want[name] {
			t.Fatalf("%q is %q, want %q", name, got.Get(name), want[name])
		}
		text, _ := json.Marshal(got)
		var asMap map[string]string
		var again Labels
		if json.Unmarshal(text, &asMap) != nil || json.Unmarshal(text, &again) != nil || !maps.Equal(asMap, want) || again != got {
			t.Fatalf("%q is written as %s", want, text)
		}
	})
}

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

func TestLabelsAreReadOnlyFromAnObjectOfStrings(t *testing.T) {
	for text, want := range map[string]string{
		`null`: "map[]", `{}`: "map[]", `{"a":"1","a":"\u0032","b":null}`: "map[a:2 b:]", "{\"a\":\"\xff\"}": "map[a:\uFFFD]",
		`[]`: "", `"a"`: "", `{"a":1}`: "", `{"a":{}}`: "", `{"a":"1"`: "", `{"a"}`: "",
	} {
		var got Labels
		if err := got.UnmarshalJSON([]byte(text)); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%s is read as %v, %v", text, got, err)
		}
	}
}
